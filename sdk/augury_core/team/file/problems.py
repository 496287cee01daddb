"""What pydantic found wrong with a team file, in the file's own terms."""

import re

from pydantic_core import ErrorDetails

from augury_core.team.file.references import nearest
from augury_core.team.file.schema import keys_at
from augury_core.team.file.section import Place, Problem, looks_secret

_MUST_BE = {
    "model": "a mapping of keys to values",
    "dict": "a mapping of keys to values",
    "tuple": "a list",
    "list": "a list",
    "string": "text",
    "path": "text",
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
}
_NAMES_OF_SECRETS = {"api_key": "api_key_env", "key": "api_key_env", "token": "token_env", "url": "url_env"}


def problem(error: ErrorDetails) -> Problem:
    place, kind, value = error["loc"], error["type"], error["input"]
    if kind == "extra_forbidden":
        return Problem(place, _unknown_key(place))
    if kind == "missing":
        return Problem(place[:-1], f"needs '{place[-1]}'")
    if kind == "too_short":
        return Problem(place, "must not be empty")
    if kind == "value_error":
        return Problem(place, error["msg"].removeprefix("Value error, "))
    if expected := _MUST_BE.get(kind.partition("_")[0]):
        quote = (
            ". Quote text that holds ': ' or starts with a bracket" if expected == "text" and value else ""
        )
        return Problem(place, f"must be {expected}, not {_shown(value)}{quote}")
    return Problem(place, f"{error['msg'].replace('Input should', 'must')}, not {_shown(value)}")


def spelled(place: Place) -> str:
    """As in ``agents[0].backend.type``."""
    steps = [f"[{step}]" if isinstance(step, int) else "." + _key(step) for step in place]
    return "".join(steps).removeprefix(".")


def _unknown_key(place: Place) -> str:
    key, known = str(place[-1]), keys_at(place[:-1])
    if (instead := _NAMES_OF_SECRETS.get(key)) in known:
        return f"would hold a secret. Put it in an environment variable, and name that in '{instead}'"
    if key[:1].isspace():
        return f"starts with U+{ord(key[0]):04X}, which looks like a space and is not one. Indent with spaces"
    if "tool_calls" in known and not nearest(key, known):
        return "is not a key. Quote a reply that holds ': '"
    if guess := nearest(key, known):
        return f"is not a key. Did you mean '{guess}'?"
    for above in range(len(place) - 2, -1, -1):
        if key in keys_at(place[:above]):
            return f"is not a key here. It belongs {_under(place[:above])}, so check its indentation"
    for name in known:
        if key in keys_at((*place[:-1], name)):
            return f"is not a key here. It belongs under '{name}', so check its indentation"
    return f"is not a key. The keys here are: {', '.join(known)}"


def _under(place: Place) -> str:
    return f"under {spelled(place)}" if place else "at the top level"


def _key(name: str) -> str:
    return "…" if looks_secret(name) else re.sub(r"\s", " ", name[:60])


def _shown(value: object) -> str:
    """Only what is too short to be a key or a token is quoted."""
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if value is None or isinstance(value, bool):
        return "empty" if value is None else str(value).lower()
    if isinstance(value, str):
        return repr(value) if len(value) < 20 else "this text"
    return repr(value) if isinstance(value, int | float) and abs(value) < 1e20 else "this value"
