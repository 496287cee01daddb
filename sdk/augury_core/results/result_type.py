"""A ``return_type``: what to ask a model for, and how to read its reply."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar, cast

from augury_core import secrets
from augury_core.errors import AugmentParseError, ValidationError
from augury_core.events.codec import masked, unmasked
from augury_core.results import reading, schemas
from augury_core.results.schemas import OutputSchema

T = TypeVar("T")
_INFERRED: dict[str, type] = {kind.__name__: kind for kind in (int, float, bool, str, list, dict)}
_WRAPPER = re.compile(r"""\{\s*["']result["']\s*:""")
_QUALIFIER = re.compile(r"""(?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|(?:\w+\.|<locals>\.)+(?=\w)""")
_BARE = "If you have an answer, give the value with no other words."
_NOT_A_LITERAL: Any = object()
CUT_SHORT = "A token limit cut the reply short. Give a shorter one."
UNUSABLE = "Your reply could not be used.\n"


@dataclass(frozen=True, slots=True)
class Parsed:
    """A value, and what came with it."""

    value: Any
    explanation: str | None = None
    data: Any = None
    """The JSON data that was read. ``load`` builds an equal value from it."""
    agreement: float | None = None
    """The share of the samples that gave it."""
    confidence: float | None = None


class ResultType:
    """The type that the model picks itself, and the base of those that are asked for."""

    annotation: Any = None
    name = ""
    sketch = "an int, float, bool, str, list or dict"
    answer = OutputSchema(None)
    _number: reading.Number = float
    _is_number = False

    def thinks(self, think: bool | None) -> bool:
        """What the option ``think`` comes to for this type. By default, only a number is worked out first."""
        return self._is_number if think is None else think

    def read(self, text: str) -> Parsed:
        """The one value in a reply, or an ``AugmentParseError`` with a short account for the model."""
        try:
            return self._read(reading.without_reasoning(text))
        except AugmentParseError as error:
            raise AugmentParseError(error.message, reply=text) from None

    def dump(self, value: Any) -> Any:
        """``value`` as JSON data."""
        return value

    def load(self, data: Any) -> Any:
        """The value for JSON data, or an ``AugmentParseError``."""
        return data

    def fields(self) -> dict[str, schemas.Schema]:
        """The attributes or keys of a record, or of an optional one. Other types have none."""
        return {}

    def _read(self, text: str) -> Parsed:
        whole = self._literal(text)
        if whole is not _NOT_A_LITERAL:  # Any tags are then inside its strings.
            return self._untagged(text, whole)
        tagged = reading.split(text)
        explanation = "\n".join(tagged.message) or None
        if not tagged.result:
            if tagged.type:
                raise AugmentParseError("The reply names a type, but has no <augment-agent-result>.")
            rest = tagged.rest or (explanation if not self.name else None) or ""
            whole = self._literal(rest) if tagged.message else whole
            parsed = self._untagged(rest, whole)
            return replace(parsed, explanation=explanation) if explanation else parsed
        reader = self if self.name or not tagged.type else _named_by(tagged.type)
        return replace(_only(map(reader._tagged, tagged.result)), explanation=explanation)

    def _literal(self, text: str) -> Any:
        text = reading.unfenced(text)
        if not self.name and text in ("NaN", "Infinity", "-Infinity"):
            return _NOT_A_LITERAL
        try:
            return reading.parse(text, self._number)
        except ValueError:
            return _NOT_A_LITERAL

    def _tagged(self, content: str) -> Parsed:
        return self._untagged(content, self._literal(content))

    def _untagged(self, text: str, whole: Any) -> Parsed:
        is_prose = whole is _NOT_A_LITERAL or whole is None or text.startswith(("(", "```py"))
        return Parsed(text, data=text) if is_prose else Parsed(whole, data=whole)


class _Asked(ResultType):
    def __init__(self, annotation: Any) -> None:
        from augury_core.results.validator import Validator

        self.annotation = annotation
        plain = isinstance(annotation, type) and not hasattr(annotation, "__origin__")
        unqualified = _QUALIFIER.sub(lambda found: found["text"] or "", repr(annotation))
        self.name = annotation.__name__ if plain else unqualified
        try:
            self._validator = Validator(annotation)
        except TypeError as error:
            raise ValidationError(
                f"Unsupported return type {self.name}: {error}. "
                "Use a type that pydantic can build from JSON, such as a dataclass, an enum or list[int]."
            ) from None
        schema = self._validator.schema
        options = list(schemas.branches(schema, schema))
        self._is_object = len(options) == 1 and options[0].get("type") == "object"
        if self._is_object and "$ref" in schema:
            schema = {**options[0], "$defs": schema["$defs"]}
        self.sketch = schemas.sketch(schema)
        self.answer = OutputSchema(schema, schema if self._is_object else schemas.wrapped(schema))
        self._kinds = frozenset().union(*map(schemas.kinds, options))
        numbers = {"number", "string"} if self._validator.has_decimals else {"number"}
        self._is_number = self._kinds - {"null"} == numbers and not any(map(schemas.choices, options))
        self._takes_text = any(map(schemas.is_free_text, options))
        self._is_text = self._takes_text and self._kinds == {"string"}
        objects = [option for option in options if "object" in schemas.kinds(option)]
        self._keys = {key for option in objects for key in option.get("properties", ["result"])}
        self._number = reading.unrounded if self._validator.has_decimals else reading.marked
        self._has_only_defaults = any(o.get("properties") and not o.get("required") for o in objects)

    def dump(self, value: Any) -> Any:
        return self._validator.dump(value)

    def load(self, data: Any) -> Any:
        try:
            return self._validator.load(data)
        except ValueError as error:
            raise AugmentParseError(str(error)) from None

    def fields(self) -> dict[str, schemas.Schema]:
        return self._validator.fields()

    def _tagged(self, content: str) -> Parsed:
        if self._is_text:
            return self._fit(content)
        whole = self._literal(content)
        if whole is not _NOT_A_LITERAL:
            return self._whole(content, whole, tagged=True)
        if self._takes_text and not content.startswith(("{", "[", '"')):
            return self._fit(content)
        return self._untagged(content, whole)

    def _untagged(self, text: str, whole: Any) -> Parsed:
        if not text:
            raise AugmentParseError("The reply is empty.")
        if self._is_text and not isinstance(whole, str | dict) and not _WRAPPER.search(text):
            return self._fit(text)
        if whole is not _NOT_A_LITERAL:
            return self._whole(text, whole, tagged=False)
        if "string" in self._kinds and not self._takes_text:
            with suppress(AugmentParseError):
                return self._fit(reading.unfenced(text))
        return self._in_prose(text)

    def _whole(self, text: str, data: Any, *, tagged: bool) -> Parsed:
        if "string" in self._kinds and schemas.kind_of(data) in ("number", "boolean", "null"):
            with suppress(AugmentParseError):
                return self._fit(data)
            if data is not None or not self._takes_text:
                return self._fit(reading.unfenced(text))  # The bare text of a member such as "404".
        return self._unwrap(data, tagged=tagged)

    def _unwrap(self, data: Any, *, tagged: bool = False) -> Parsed:
        """Reads ``{"result": value}`` as ``value``, unless the type has a use for that key.

        Where both would fit, it goes by how types are asked for: in tags, or if an object, as themselves.
        """
        if not isinstance(data, dict):
            return self._fit(data)
        if "result" not in data:
            if data and self._keys.isdisjoint(data) and "result" not in self._keys:
                self._refuse_strange_keys(data)
            return self._fit(data)
        if not self._keys & data.keys():
            if error := data.get("error"):
                raise AugmentParseError(f"The reply reports an error beside its result: {error!s:.200}")
            said = data.get("explanation") or data.get(schemas.REASONING)
            return self._fit(data["result"], said if isinstance(said, str) else None)
        if len(data) > 1 or self._is_object:
            return self._fit(data)
        first, second = (data, data["result"]) if tagged else (data["result"], data)
        with suppress(AugmentParseError):
            return self._fit(first)
        return self._fit(second)

    def _refuse_strange_keys(self, data: dict[str, Any]) -> None:
        """Ignoring every key as one too many would leave a record of nothing but defaults."""
        for key, inner in data.items():
            if isinstance(inner, dict) and self._keys & inner.keys():
                raise AugmentParseError(f"The fields belong at the top, and not inside {key[:80]!r}.")
        if self._has_only_defaults:
            raise AugmentParseError(f"The object has none of the fields of {self.sketch[:1000]}.")

    def _in_prose(self, text: str) -> Parsed:
        structures: list[reading.Found] = []
        scalars: list[reading.Found] = []
        for found in reading.values(text):
            wraps = found.kind == "object" and _WRAPPER.search(text, found.start, found.end)
            if wraps or (found.kind in self._kinds and not self._is_text):
                (structures if found.kind in ("object", "array") else scalars).append(found)
        if not (places := structures or scalars):
            raise AugmentParseError(f"The reply holds no value of the type {self.sketch[:1000]}. {_BARE}")
        parsed = _only(map(self._candidate, dict.fromkeys(text[at.start : at.end] for at in places)))
        last = places[-1]
        spelled = text[last.start : last.end]
        has_fields = last.kind == "object" and bool({"result", *self._keys} & set(reading.parse(spelled)))
        if not any(reading.is_answer(text, at, has_fields=has_fields) for at in {places[0], last}):
            raise AugmentParseError(f"The reply mentions {spelled[:80]} among other words. {_BARE}")
        around = f"{text[: last.start].rstrip()}\n{text[last.end :].lstrip()}"
        said = re.sub(r"```\w*", "", around).strip() if structures else text
        return replace(parsed, explanation=parsed.explanation or said or None)

    def _candidate(self, spelled: str) -> Parsed:
        spelled = "-" + spelled[1:] if spelled.startswith("\u2212") else spelled
        try:
            data = reading.parse(spelled, self._number)
        except ValueError as error:
            raise AugmentParseError(f"{spelled[:80]!r} is not valid JSON: {str(error)[:200]}.") from None
        return self._unwrap(data)

    def _fit(self, data: Any, explanation: str | None = None) -> Parsed:
        return Parsed(self.load(data), explanation, data)


def _named_by(type_tags: list[str]) -> ResultType:
    names = {name.partition("[")[0].lower() for name in type_tags}
    if len(names) > 1 or names - _INFERRED.keys():
        raise AugmentParseError(f"The type must be one of {', '.join(_INFERRED)}.")
    return result_type(_INFERRED[names.pop()])


def _only(candidates: Iterator[Parsed]) -> Parsed:
    first = next(candidates)
    for other in candidates:
        if other.data != first.data or schemas.kind_of(other.data) != schemas.kind_of(first.data):
            raise AugmentParseError(
                "The reply holds two different values. Give exactly one, with no other words."
            )
    return first


_INFER = ResultType()


def result_type(annotation: Any) -> ResultType:
    """The cached reader of ``annotation``. ``None`` lets the model pick the type.

    >>> result_type(list[int]).read("The primes are [2, 3, 5].").value
    [2, 3, 5]
    """
    if isinstance(annotation, ResultType):
        return annotation
    if annotation is None or annotation is Any or annotation is object:
        return _INFER
    spelling = repr(annotation)
    # What a name in quotes means depends on where it is written, and changes when its cell runs again.
    if "ForwardRef" in spelling or ("'" in spelling and not re.search(r"<class|<enum|Literal", spelling)):
        return _Asked(annotation)
    return built(_Asked, annotation)


def built(make: Callable[[Any], T], annotation: Any) -> T:
    """``make(annotation)``, made only once. The annotation must hold no name in quotes."""
    try:
        hash(annotation)
    except TypeError:
        return make(annotation)
    return cast(T, _cached(make, annotation, repr(annotation)))


@lru_cache(maxsize=512)
def _cached(make: Any, annotation: Any, spelling: str) -> Any:
    """``spelling`` tells apart what compares equal, such as ``int | float`` and ``float | int``."""
    return make(annotation)


_CHANGED_BY_PARSING = re.compile(r"""["'`\\<\s]""")


def read_masked(wanted: ResultType, text: str, given: str = "") -> Parsed:
    """The value and explanation hold real secrets. ``data`` is for storing, and holds their masks.

    ``given`` is what the user and tools gave the model. A bare ``[secret]`` is text only if it is there.
    """
    if secrets.MASK not in text:
        return wanted.read(text)
    whole = restored(text, given)
    try:
        # The type should judge the secret and not its mask, but a quote in it would break the reply's JSON.
        if any(map(_CHANGED_BY_PARSING.search, secrets.held_by(whole))):
            parsed = wanted.read(secrets.with_own_escapes(text))
            parsed = Parsed(wanted.load(unmasked(parsed.data)), unmasked(parsed.explanation), parsed.data)
        else:
            parsed = wanted.read(whole)
    except AugmentParseError:
        wanted.read(text)  # Its account cuts values short, so it must be of the masks.
        raise AugmentParseError(secrets.MISFIT, reply=text) from None
    return replace(parsed, data=masked(parsed.data))


def ask_again(problem: str) -> str:
    """What a model is told of a reply that did not fit."""
    return f"{UNUSABLE}{problem}\nAnswer again, in the form that was asked for."


def restored(text: str, given: str = "") -> str:
    """``text`` with its secrets put back, unless one of its masks is damaged."""
    if secrets.lost_tag(text, given):
        raise AugmentParseError(secrets.LOST_TAG)
    try:
        return secrets.unmask(text)
    except ValueError as error:
        raise AugmentParseError(f"{error} {secrets.COPY_MASKS}") from None
