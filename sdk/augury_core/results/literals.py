"""Reads a value that is spelled as JSON or as Python. Every function takes linear time."""

import ast
import json
import re
import warnings
from decimal import Decimal
from itertools import pairwise
from typing import Any

from augury_core import limits
from augury_core.errors import AugmentParseError

_STRING = r""""[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*'"""
_PIECE = re.compile(rf"""{_STRING}|[\[\]{{}}()"']""", re.S)
_FENCE = re.compile(r"(`{3,})(?:[\w+-]*[ \t]*\r?\n|json\b)?")
_WORDS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_PYTHON_CHARS = 2**20  # Python's parser needs some hundred bytes of memory for each character.


def parse(text: str, *, exact: bool = False) -> Any:
    """The JSON data that all of ``text`` spells, or else a ``ValueError``.

    With ``exact``, a number that a float would round stays a string, for a ``Decimal`` to read.
    """
    try:
        data = (_EXACT if exact else _JSON).decode(text)
    except RecursionError:
        raise _too_deep() from None
    except json.JSONDecodeError as error:
        try:
            data = _python(text.strip())
        except (ValueError, SyntaxError, RecursionError, MemoryError, SystemError):
            _refuse_depth_of(text)
            raise ValueError(f"{error.msg} at line {error.lineno}, column {error.colno}") from None
    _refuse_depth_of(text)
    return data


def unfenced(text: str) -> str:
    """What is inside the code fence that is all of ``text``; else ``text``."""
    fence = _FENCE.match(text)
    if fence and text.endswith(fence[1]) and len(text) >= fence.end() + len(fence[1]):
        return text[fence.end() : -len(fence[1])].strip()
    return text


def end_of(text: str, start: int) -> int | None:
    """Where the string or the brackets that open at ``start`` end, if they do."""
    depth = 0
    for piece in _PIECE.finditer(text, start):
        if piece[0] in ("'", '"'):
            return None
        depth += (piece[0] in "[{(") - (piece[0] in "]})")
        if depth <= 0:
            return piece.end()
    return None


def _refuse_depth_of(text: str) -> None:
    limit, depth = limits.VALUE_DEPTH.value, 0
    if len(text) <= limit or sum(map(text.count, "[{(")) <= limit or text.lstrip()[:1] not in ("[", "{", "("):
        return
    for piece in _PIECE.finditer(text):
        if piece[0] in ("'", '"'):
            return
        depth += (piece[0] in "[{(") - (piece[0] in "]})")
        if depth > limit:
            raise _too_deep()


def _too_deep() -> AugmentParseError:
    return AugmentParseError(limits.VALUE_DEPTH.refusal("The value"))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data = dict(pairs)
    if len(data) < len(pairs):
        for key, value in pairs:
            if data[key] != value:
                raise ValueError(f"the key {key[:80]!r} has two different values")
    return data


def _unrounded(text: str) -> float | str:
    number = float(text)
    return number if len(text) < 16 or Decimal(repr(number)) == Decimal(text) else text


_JSON = json.JSONDecoder(object_pairs_hook=_object, strict=False)
_EXACT = json.JSONDecoder(object_pairs_hook=_object, strict=False, parse_float=_unrounded)


def _python(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    # The ends rule out what only Python would call a literal: 1,000 is no pair, and "a" # b is no string.
    if text[:1] + text[-1:] not in ("[]", "{}", "()", "''") or len(text) > _PYTHON_CHARS:
        raise ValueError
    if end_of(text, 0) != len(text) or _joins_strings(text):
        raise ValueError
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of unknown escapes
        return _data(ast.parse(text, mode="eval").body)


def _joins_strings(text: str) -> bool:
    """Python reads ``["a" "b"]`` as one item, where the model has left out a comma."""
    strings = (piece for piece in _PIECE.finditer(text) if len(piece[0]) > 2)
    return any(not text[one.end() : other.start()].strip() for one, other in pairwise(strings))


def _data(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.Name(id=word) if word in _WORDS:
            return _WORDS[word]
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            return [_data(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return _object([(_key(_data(k)), _data(v)) for k, v in zip(keys, values, strict=True)])
    raise ValueError


def _key(key: Any) -> str:
    return key if isinstance(key, str) else json.dumps(key)
