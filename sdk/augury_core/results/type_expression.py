"""Turns the text after ``-t`` into a type. It builds the type from names, and runs no code of the text."""

import ast
import builtins
import importlib
import inspect
import typing
from collections.abc import Iterable, Mapping, Set, ValuesView
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from augury_core.errors import ValidationError

WITHOUT_IMPORT = {
    **dict.fromkeys(["Any", "Literal", "Optional", "Union", "List", "Dict", "Set", "Tuple"], "typing"),
    **dict.fromkeys(["date", "datetime", "time", "timedelta"], "datetime"),
    "Decimal": "decimal",
    "DataFrame": "pandas",
}
_BUILT_IN = {name: value for name, value in vars(builtins).items() if inspect.isclass(value)}
_ARGUMENTS = {list: 1, set: 1, dict: 2}
_NO_VARIABLES: Mapping[str, Any] = {}


def resolve_type(text: str, variables: Mapping[str, Any] = _NO_VARIABLES) -> Any:
    """The type that ``text`` spells, such as ``list[Incident] | None``. A command line has no variables."""
    try:
        if (found := _type(ast.parse(text.strip(), mode="eval").body, variables)) is type(None):
            raise TypeError("it has no value to ask for")
        return found
    except ValidationError:
        raise
    except Exception as error:
        reason = "" if isinstance(error, SyntaxError) else f" ({error})"
        more = "" if variables is _NO_VARIABLES else ", or put the type in a variable"
        form = f"Write one such as list[int] or Literal['yes', 'no']{more}."
        raise ValidationError(f"-t {text[:200]} is not a type{reason}. {form}") from None


def is_type(value: Any) -> bool:
    """Whether ``value`` is a class, or something that ``typing`` made."""
    typing_made = type(value).__module__ in ("typing", "typing_extensions")
    return inspect.isclass(value) or typing_made or typing.get_origin(value) is not None


def _type(node: ast.expr, variables: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value=None):
            return type(None)
        case ast.BinOp(op=ast.BitOr()):
            return _type(node.left, variables) | _type(node.right, variables)
        case ast.Subscript():
            generic = _type(node.value, variables)
            items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            if generic is typing.Literal:
                return generic[tuple(value for item in items for value in _literals(item, variables))]
            if len(items) != _ARGUMENTS.get(generic, len(items)):
                raise TypeError(f"{generic.__name__}[...] takes {_ARGUMENTS[generic]}, not {len(items)}")
            given = [... if ast.unparse(item) == "..." else _type(item, variables) for item in items]
            return generic[tuple(given) if len(given) > 1 else given[0]]
    value = _named(node, variables)
    if is_type(value):
        return value
    if isinstance(node, ast.Name) and node.id in WITHOUT_IMPORT:
        return _named(node, {})  # After `import datetime`, that name still means the class here.
    raise TypeError(f"{ast.unparse(node)} is a value of type {type(value).__name__}")


def _literals(node: ast.expr, variables: Mapping[str, Any]) -> list[Any]:
    if isinstance(node, ast.Constant | ast.UnaryOp):
        return [ast.literal_eval(node)]
    if isinstance(node, ast.Name) and variables is _NO_VARIABLES:
        return [node.id]  # A shell takes the quotes off Literal["yes", "no"].
    if isinstance(node, ast.Name) and node.id not in variables:
        raise TypeError(f"the choices of a Literal need quotes, as in '{node.id}'")
    value = _looked_up(node, variables)
    if hasattr(type(value), "columns"):
        raise TypeError(f"{ast.unparse(node)} is a table, so name one of its columns")
    if hasattr(value, "to_pylist") or (isinstance(value, Iterable) and bool(getattr(value, "shape", None))):
        value = [cell for cell in getattr(value, "to_pylist", lambda: value)() if cell is not None]
    many = isinstance(value, list | tuple | dict | Set | ValuesView | range)
    choices = [each.item() if hasattr(each, "dtype") else each for each in (value if many else [value])]
    if not (choices := [each for each in choices if (each == each) is True]):  # A gap equals nothing.
        raise TypeError(f"{ast.unparse(node)} holds no choice")
    return sorted(choices, key=repr) if isinstance(value, set | frozenset) else choices


def _looked_up(node: ast.expr, variables: Mapping[str, Any]) -> Any:
    """The value of a path such as ``df.topic`` or ``df["the topic"]``."""
    match node:
        case ast.Attribute() if not node.attr.startswith("_"):
            owner = _looked_up(node.value, variables)  # A column called size comes before the attribute.
            is_column = node.attr in getattr(owner, "columns", ())
            return owner[node.attr] if is_column else getattr(owner, node.attr)
        case ast.Subscript(slice=ast.Constant(value=key)):
            with suppress(LookupError):
                return _looked_up(node.value, variables)[key]
            raise TypeError(f"{ast.unparse(node.value)} has no {key!r}")
    return _named(node, variables)


def _named(node: ast.expr, variables: Mapping[str, Any]) -> Any:
    match node:
        case ast.Name(id=name) if name in variables:
            return variables[name]
        case ast.Name(id=name) if name in _BUILT_IN:
            return _BUILT_IN[name]
        case ast.Name(id=name) if name in WITHOUT_IMPORT:
            return getattr(importlib.import_module(WITHOUT_IMPORT[name]), name)
        case ast.Name(id=name):
            raise ValidationError(_unknown(name, variables))
        case ast.Attribute():
            owner = _named(node.value, variables)
            if inspect.ismodule(owner) or inspect.isclass(owner):
                return getattr(owner, node.attr)
    raise TypeError("only names, [...] and | are read, and nothing is called")


def _unknown(name: str, variables: Mapping[str, Any]) -> str:
    own = [known for known, value in variables.items() if isinstance(known, str) and is_type(value)]
    if near := get_close_matches(name, [*own, *_BUILT_IN, *WITHOUT_IMPORT], n=1):
        fix = f"Did you mean {near[0]}?"
    elif variables is _NO_VARIABLES:
        fix = f"Use Python's built-in types, and {', '.join(WITHOUT_IMPORT)}."
    else:
        fix = "Run the cell that defines or imports it first."
    return f"There is no type named {name}. {fix}"
