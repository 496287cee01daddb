"""Rows as people have them (pandas, polars, Arrow or a list), and a result of the same kind."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from augury_core.errors import ValidationError

_ATTRS = b"PANDAS_ATTRS"
"""Where Arrow's metadata has ``attrs``, so that pandas finds them in a Parquet file."""


def as_pandas(rows: Any) -> pd.DataFrame:
    """A Series or a list of anything but dicts has the one column ``value``, unless it has a name."""
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, pd.Series):
        return rows.to_frame("value" if rows.name is None else rows.name)
    if isinstance(rows, list | tuple):
        are_records = rows and all(isinstance(row, Mapping) for row in rows)
        table = pd.DataFrame([dict(row) if are_records else {"value": row} for row in rows], dtype=object)
        return table if rows else pd.DataFrame(columns=["value"])
    if (other := other_frame(rows)) is None:
        raise ValidationError(
            f"The rows must be a pandas, polars or Arrow table or column, or a list, not "
            f"{type(rows).__name__}.{' Call its collect() first.' * hasattr(rows, 'collect')}"
        )
    table = pd.DataFrame({column.name: _cells(column) for column in other.iter_columns()})
    table.attrs = attrs_of(rows)
    return table


def as_table(frame: Any) -> pd.DataFrame:
    """``as_pandas``, for work that needs a row, and finds columns by name."""
    if not len(table := as_pandas(frame)):
        raise ValidationError("Give a DataFrame that has at least one row.")
    if twice := table.columns[table.columns.duplicated()].tolist():
        raise ValidationError(f"The frame has more than one column named {twice[0]!r}. Rename or drop one.")
    return table


def row_at(frame: pd.DataFrame, position: int) -> "pd.Series[Any]":
    """With each cell as it is, where ``iloc`` alone would make floats of whole numbers."""
    return frame.iloc[[position]].astype(object).iloc[0]


def other_frame(rows: Any) -> Any:
    """The narwhals frame for polars or Arrow, and else ``None``."""
    if isinstance(rows, pd.DataFrame | pd.Series | list | tuple):
        return None
    import narwhals as nw

    found = nw.from_native(rows, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(found, nw.Series):
        return found.alias(found.name or "value").to_frame()
    return found if isinstance(found, nw.DataFrame) else None


def pandas_if_table(value: Any) -> Any:
    """A polars or Arrow table as pandas has it, and any other value as it is."""
    is_table = hasattr(type(value), "columns") and other_frame(value) is not None
    return as_pandas(value) if is_table else value


def _cells(column: Any) -> "pd.Series[Any]":
    """Python's own values, since ``to_pandas`` rounds whole numbers that have a null among them."""
    return pd.Series(column.to_numpy()) if column.dtype.is_float() else objects(column.to_list())


def objects(cells: Sequence[Any]) -> "pd.Series[Any]":
    """Built from an iterator, so that cells that are lists or frames are not unpacked."""
    return pd.Series(np.fromiter(cells, dtype=object, count=len(cells)), dtype=object)


def attrs_of(frame: Any) -> dict[Any, Any]:
    metadata = getattr(getattr(frame, "schema", None), "metadata", None)
    if isinstance(metadata, dict):
        return dict(json.loads(metadata.get(_ATTRS, "{}")))
    return dict(getattr(frame, "attrs", {}))


def with_columns(other: Any, added: pd.DataFrame) -> Any:
    """The polars or Arrow table of ``other``, whose own columns stay as they are, with ``added``."""
    import narwhals as nw

    dtypes: Any = {"boolean": nw.Boolean, "Int64": nw.Int64, "Float64": nw.Float64, "string": nw.String}
    for name, column in added.items():
        cells = [None if gone else cell for cell, gone in zip(column.tolist(), column.isna(), strict=True)]
        try:
            new = nw.new_series(str(name), cells, dtypes.get(str(column.dtype)), backend=other.implementation)
        except Exception:  # Values that share no type were paid for too, so they are kept as JSON.
            texts = [None if cell is None else json.dumps(cell, default=str) for cell in cells]
            new = nw.new_series(str(name), texts, nw.String, backend=other.implementation)
        other = other.with_columns(new)
    table = other.to_native()
    if other.implementation.is_pyarrow():
        metadata = (table.schema.metadata or {}) | {_ATTRS: json.dumps(added.attrs)}
        return table.replace_schema_metadata(metadata)
    table.attrs = added.attrs
    return table
