"""Questions about a JSON Schema: what it admits, and how to spell it in a few tokens."""

import json
import re
from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]
_ALL_KINDS = frozenset({"object", "array", "string", "number", "boolean", "null"})
_KINDS = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}
_PLAIN = {(str, "string"), (bool, "boolean"), (int, "integer"), (int, "number"), (float, "number")}
_MOMENTS = ("date", "time", "date-time")
_NUMBER = re.compile(r"\s*[-+]?\.?\d")
_BOUNDS = {
    "minimum": ">= {}",
    "maximum": "<= {}",
    "exclusiveMinimum": "> {}",
    "exclusiveMaximum": "< {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "pattern": "matching {}",
}


def kind_of(data: Any) -> str:
    return _KINDS.get(type(data), "null")


def branches(schema: Any, root: Schema) -> Iterator[Schema]:
    """The alternatives of ``schema``, with references followed and unions flattened."""
    if not isinstance(schema, dict):
        yield {}
    elif "$ref" in schema:
        yield from branches(root.get("$defs", {}).get(_name(schema)), root)
    elif options := schema.get("anyOf") or schema.get("oneOf"):
        for option in options:
            yield from branches(option, root)
    else:
        yield schema


def not_null(schema: Schema, root: Schema) -> list[Schema]:
    return [branch for branch in branches(schema, root) if branch.get("type") != "null"]


def _name(reference: Schema) -> str:
    return str(reference["$ref"]).rpartition("/")[2]


def _choices(branch: Schema) -> list[Any] | None:
    return [branch["const"]] if "const" in branch else branch.get("enum")


def kinds(branch: Schema) -> frozenset[str]:
    """The kinds of JSON data that one alternative admits."""
    if (choices := _choices(branch)) is not None:
        return frozenset(map(kind_of, choices))
    named = branch.get("type", _ALL_KINDS)
    return frozenset(
        "number" if k == "integer" else k for k in ([named] if isinstance(named, str) else named)
    )


def is_free_text(branch: Schema) -> bool:
    return "string" in kinds(branch) and _choices(branch) is None and "format" not in branch


def misread_leaf(data: Any, schema: Any, root: Schema, path: str = "") -> str | None:
    """Names a leaf that pydantic would turn into something else: ``true`` into 1, or 2024 into a date."""
    plain = isinstance(schema, dict) and "format" not in schema
    if plain and (type(data), str(schema.get("type"))) in _PLAIN:
        return None
    kind, problem = kind_of(data), None
    for branch in branches(schema, root):
        if kind in ("object", "array"):
            if kind not in kinds(branch) or any(key not in data for key in branch.get("required", ())):
                continue
            parts = (misread_leaf(v, s, root, f"{path}.{k}") for k, v, s in _parts(data, branch) if s)
            if not (problem := next(filter(None, parts), None)):
                return None
        elif _reads_truly(data, branch):
            return None
        else:
            expected = sketch({**schema, "$defs": root.get("$defs", {})})
            problem = f"{path[1:] or 'value'}: expected {expected}, not {json.dumps(data)[:80]}"
    return problem


def _parts(data: Any, branch: Schema) -> Iterator[tuple[object, Any, Any]]:
    if isinstance(data, dict):
        fields = branch.get("properties", {})
        other = next(iter(branch.get("patternProperties", {}).values()), branch.get("additionalProperties"))
        return ((key, value, fields.get(key, other)) for key, value in data.items())
    first = branch.get("prefixItems", ())
    return ((i, item, first[i] if i < len(first) else branch.get("items")) for i, item in enumerate(data))


def _reads_truly(leaf: Any, branch: Schema) -> bool:
    admitted, kind = kinds(branch), kind_of(leaf)
    if isinstance(leaf, float) and branch.get("type") == "integer":
        return abs(leaf) < 2**53  # Beyond that, a float has lost the last digits.
    if branch.get("format") in _MOMENTS:
        return kind == "string" and not leaf.lstrip("+-").replace(".", "", 1).isdecimal()
    if kind == "string" and kind not in admitted:
        spelled = "boolean" if leaf.lower() in ("true", "false") else "number" if _NUMBER.match(leaf) else ""
        return spelled in admitted
    return kind in admitted or (kind == "number" and branch.get("format") == "duration")


def sketch(root: Schema) -> str:
    """The type as a prompt shows it, such as ``{"title": string, "tags"?: [string, ...]}``."""
    named: list[str] = []
    spelling = _spell(root, root, named)
    for name in named:  # Spelling one may name more.
        spelling += f"\nwhere {name} = {_spell(root['$defs'][name], root, named)}"
    return spelling


def _spell(schema: Any, root: Schema, named: list[str]) -> str:
    if not isinstance(schema, dict):
        return "any"
    notes = [
        note.format(schema[key])
        for key, note in _BOUNDS.items()
        if key in schema and "prefixItems" not in schema
    ]
    if "format" in schema:
        notes.insert(0, f"ISO 8601 {schema['format']}" if schema["format"] in _MOMENTS else schema["format"])
    if "description" in schema:
        notes.append(" ".join(schema["description"].split()))
    return _shape(schema, root, named) + (f" ({'; '.join(notes)})" if notes else "")


def _shape(schema: Schema, root: Schema, named: list[str]) -> str:
    def spell(part: Any) -> str:
        return _spell(part, root, named)

    if "$ref" in schema:
        name = _name(schema)
        target = root.get("$defs", {}).get(name)
        # What refers to nothing else is spelled in place, which small models follow best.
        if '"$ref"' not in json.dumps(target):
            return spell(target)
        if name not in named:
            named.append(name)
        return name
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(map(spell, options))
    if (choices := _choices(schema)) is not None:
        return " | ".join(json.dumps(choice, ensure_ascii=False) for choice in choices)
    if "properties" in schema:
        required = schema.get("required", ())
        fields = (
            f"{json.dumps(key, ensure_ascii=False)}{'' if key in required else '?'}: {spell(part)}"
            for key, part in schema["properties"].items()
        )
        return f"{{{', '.join(fields)}}}"
    if "prefixItems" in schema:
        return f"[{', '.join(map(spell, schema['prefixItems']))}]"
    if schema.get("type") == "array":
        return f"[{spell(schema.get('items'))}, ...]"
    if schema.get("type") == "object":
        key = spell(schema["propertyNames"]) if "propertyNames" in schema else "key"
        return f"{{{key}: {spell(schema.get('additionalProperties'))}, ...}}"
    return str(schema.get("type", "any"))
