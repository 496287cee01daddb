"""The columns that ``map`` adds: the type's fields in nullable dtypes, any notes, and ``error``."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, get_args, get_origin

import pandas as pd

from augury_core.errors import ValidationError
from augury_core.results import frames, schemas
from augury_core.results.labels import NUMBER_NOTES, as_data, field_of, value_columns
from augury_core.results.result_type import ResultType, result_type
from augury_core.runtime.text import encodable

_BY_VALUES: dict[frozenset[type], str] = {
    frozenset({bool}): "boolean",
    frozenset({int}): "Int64",
    frozenset({float}): "Float64",
    frozenset({int, float}): "Float64",
    frozenset({str}): "string",
    frozenset({date}): "datetime64[us]",
    frozenset({datetime}): "datetime64[us]",
    frozenset({timedelta}): "timedelta64[us]",
}
_BY_SCHEMA: dict[Any, type] = {
    "boolean": bool,
    "integer": int,
    "number": float,
    "string": str,
    "date": date,
    "date-time": datetime,
    "duration": timedelta,
}


class Columns:
    """Making one refuses a clash with the frame's own columns."""

    def __init__(self, rows: Any, wanted: ResultType, prefix: str, notes: list[str], explode: bool) -> None:
        self.frame = frame = frames.as_pandas(rows)
        self._other = frames.other_frame(rows)
        self.item = _item_type(wanted) if explode else None
        """The type of each item, where each gets a row."""
        self._fields = value_columns(self.item or wanted, prefix)
        self.names = list(self._fields)
        self._notes = {f"{prefix}{note}": note for note in (*notes, "error")}
        if taken := self._notes.keys() & self._fields.keys():
            raise ValidationError(f"The type has a field {min(taken)!r}, which map adds too. Rename it.")
        if clashes := [name for name in (*self._fields, *self._notes) if name in frame.columns]:
            raise ValidationError(
                f"The frame already has {', '.join(map(repr, clashes))}, which map would add. "
                f'Pass prefix="{"new_" + prefix}" to name the new columns differently.'
            )

    def joined(self, values: list[Any], notes: Mapping[str, list[Any]], manifest: Any) -> Any:
        """A frame of the kind that was given. A row whose list is empty stays, with no value and no error."""
        rows: Sequence[int] = range(len(values))
        if self.item:
            rows = [row for row in rows for _ in values[row] or [None]]
            values = [item for items in values for item in items or [None]]
        new = {
            name: self._column([_cell(value, field) for value in values], schema)
            for name, (field, schema) in self._fields.items()
        }
        for name, note in self._notes.items():
            kind = "number" if note in NUMBER_NOTES else "string"
            new[name] = self._column([notes[note][row] for row in rows], {"type": kind})
        joined = self.frame.iloc[list(rows)].copy() if self.item else self.frame.copy()
        for name, column in new.items():
            joined[name] = column.set_axis(joined.index)
        joined.attrs["augury"] = manifest
        if self._other is None:
            return joined
        return frames.with_columns(self._other[rows] if self.item else self._other, joined[list(new)])

    def _column(self, cells: list[Any], schema: schemas.Schema) -> "pd.Series[Any]":
        present = [cell for cell in cells if cell is not None]
        kinds = frozenset(map(type, present)) or frozenset(
            _BY_SCHEMA.get(branch.get("format", branch.get("type")), object)
            for branch in schemas.not_null(schema, schema)
        )
        dtype = _BY_VALUES.get(kinds, "object")
        if kinds == {datetime} and (aware := sum(cell.tzinfo is not None for cell in present)):
            dtype = "datetime64[us, UTC]" if aware == len(present) else "object"
        most = {"Float64": 2**53, "Int64": 2**63 - 1}.get(dtype)
        if most and any(type(cell) is int and abs(cell) > most for cell in present):
            dtype = "object"
        if dtype == "string":  # Arrow cannot hold half of a surrogate pair.
            cells = [cell and encodable(cell) for cell in cells]
        if dtype == "object" and (self.item or self._other is not None) and kinds != {Decimal}:
            cells = _storable(cells)
        column = frames.objects(cells)
        with suppress(OverflowError, TypeError, ValueError):
            column = column.astype(pd.api.types.pandas_dtype(dtype))
        return column


def _item_type(wanted: ResultType) -> ResultType:
    kind = wanted.annotation
    while get_origin(kind) not in (list, Sequence, None):  # Such as Annotated and Optional.
        kind = get_args(kind)[0] if get_args(kind) else None
    root = wanted.answer.schema or {}
    is_list = [each.get("type") for each in schemas.not_null(root, root)] == ["array"]
    if not (is_list and get_args(kind)):
        raise ValidationError(f"explode=True needs a type such as list[Record], not {wanted.name or None}.")
    return result_type(get_args(kind)[0])


def _storable(cells: list[Any]) -> list[Any]:
    """As data that Parquet can hold: no instances, and JSON text where the cells share no type."""
    data: list[Any] = as_data(cells)
    if _share_a_type(data):
        return data
    return [None if cell is None else json.dumps(cell, ensure_ascii=False) for cell in data]


def _share_a_type(cells: list[Any]) -> bool:
    """At every depth. A struct has at least one key, and the same ones in each cell."""
    cells = [cell for cell in cells if cell is not None]
    if (kinds := set(map(type, cells))) == {list}:
        return _share_a_type([item for cell in cells for item in cell])
    if kinds == {dict}:
        fits = cells[0] and all(cell.keys() == cells[0].keys() for cell in cells)
        return bool(fits) and all(_share_a_type([cell[key] for cell in cells]) for key in cells[0])
    return len(kinds) < 2 and (kinds != {int} or max(map(abs, cells)) < 2**63)


def _cell(value: Any, field: str | None) -> Any:
    if field is not None:
        value = field_of(value.root if getattr(value, "__pydantic_root_model__", False) else value, field)
    return value.value if isinstance(value, Enum) else value
