"""A type written on the command line, such as ``list[int]``. It is parsed, and never evaluated."""

import ast
import datetime
from decimal import Decimal
from typing import Any, Literal, Optional, Union

from augury_core.errors import ValidationError

_PLAIN = (int, float, bool, str, datetime.date, datetime.datetime, datetime.time, Decimal)
_CONTAINERS = (list, dict, tuple, set)
_NAMES: dict[str, Any] = {kind.__name__: kind for kind in (*_PLAIN, *_CONTAINERS)}
_NAMES |= {"Literal": Literal, "Optional": Optional, "Any": Any}


def read_type(text: str) -> Any:
    try:
        if len(text) <= 10_000 and (found := _type(ast.parse(text.strip(), mode="eval").body)) is not None:
            return found
    except (SyntaxError, ValueError, TypeError, KeyError, RecursionError, MemoryError):
        pass
    raise ValidationError(
        f"{text[:80]!r} is not a type. Build one from {', '.join(_NAMES)} and None, "
        "as in 'list[int]', 'float | None' or 'Literal[\"yes\", \"no\"]'."
    )


def _type(node: ast.expr) -> Any:
    match node:
        case ast.Name(id=name) if name not in {"Literal", "Optional"}:
            return _NAMES[name]
        case ast.Constant(value=None):
            return None
        case ast.BinOp(left, ast.BitOr(), right):
            return Union[_type(left), _type(right)]  # noqa: UP007 (None | None is an error, and this is not)
        case ast.Subscript(ast.Name(id=name), inside):
            items = inside.elts if isinstance(inside, ast.Tuple) else [inside]
            match name, items:
                case "Literal", [_, *_]:
                    return _NAMES[name][tuple(map(_choice, items))]
                case "tuple", [item, ast.Constant(value=dots)] if dots is ...:
                    return _NAMES[name][_type(item), ...]
                case ("list" | "set" | "Optional", [item]):
                    return _NAMES[name][_type(item)]
                case ("dict", [_, _]) | ("tuple", _):
                    return _NAMES[name][tuple(map(_type, items))]
    raise TypeError


def _choice(node: ast.expr) -> Any:
    # A shell takes the quotes off Literal["yes", "no"] unless the whole is quoted again.
    value = node.id if isinstance(node, ast.Name) else ast.literal_eval(node)
    if not isinstance(value, str | int | None):
        raise TypeError
    return value
