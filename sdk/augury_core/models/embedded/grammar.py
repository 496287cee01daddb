"""JSON Schemas in the form from which llama.cpp can build a grammar.

What is left out here is still checked when the reply is read.
"""

import re
from collections.abc import Iterable
from typing import Any

from augury_core.results.schemas import Schema

_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLES = ("items", "additionalProperties")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_MAX_COUNT = 1000
"""A grammar spells out each repetition, and the server refuses one with many more."""


def record(**fields: Schema) -> Schema:
    """An object with exactly these fields, in this order."""
    return {"type": "object", "properties": fields, "required": list(fields)}


def one_of(options: Iterable[tuple[dict[str, Schema], str, Schema]]) -> Schema:
    """A choice among objects. Each option is its fixed fields, then the name and the schema of its value."""
    branches = []
    definitions: Schema = {}
    for index, (fixed, name, schema) in enumerate(options):
        # Two functions may each have a class of the same name.
        value = plain(schema, f"o{index}-")
        definitions |= value.pop("$defs", {})
        branches.append(record(**fixed, **{name: value}))
    return {"anyOf": branches, "$defs": definitions}


def plain(schema: Any, prefix: str = "") -> Schema:
    """``schema`` with only the keywords that a grammar can hold, and ``prefix`` before each definition."""
    if not isinstance(schema, dict):
        return {}
    kept: Schema = {key: schema[key] for key in ("type", "enum", "const", "required") if key in schema}
    kept |= {key: schema[key] for key in _COUNTS if schema.get(key, _MAX_COUNT + 1) <= _MAX_COUNT}
    kept |= {key: schema[key] for key in _BOUNDS if type(schema.get(key)) is int and abs(schema[key]) < 2**31}
    kept |= {key: [plain(part, prefix) for part in schema[key]] for key in _LISTS if key in schema}
    kept |= {key: plain(schema[key], prefix) for key in _SINGLES if schema.get(key) not in (None, False)}
    if "properties" in schema:
        kept["properties"] = {name: plain(part, prefix) for name, part in schema["properties"].items()}
        kept["additionalProperties"] = (
            kept.get("additionalProperties", False) if not kept["properties"] else False
        )
    elif keys := schema.get("propertyNames", {}).get("enum"):
        kept["properties"] = dict.fromkeys(keys, kept.pop("additionalProperties", {}))
    if "$defs" in schema:
        kept["$defs"] = {_rule(prefix, name): plain(part, prefix) for name, part in schema["$defs"].items()}
    if "$ref" in schema:
        kept["$ref"] = "#/$defs/" + _rule(prefix, schema["$ref"].rpartition("/")[2])
    if schema.get("format") in ("date", "time", "date-time", "uuid"):
        kept["format"] = schema["format"]
    return kept


def _rule(prefix: str, name: str) -> str:
    return prefix + re.sub("[^A-Za-z0-9]", lambda match: f"-{ord(match[0])}", name)
