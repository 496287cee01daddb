"""Puts a notebook's values into words, or pictures, that a model can read."""

import inspect
import sys
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

from augury_core.secrets import mask
from augury_core.text import count

WHOLE_TABLE_CHARS = 8_000
WHOLE_VALUE_CHARS = 20_000
SAMPLE_ROWS = 10
SAMPLE_COLUMNS = 60
SAMPLE_CELL_CHARS = 200


class Description(NamedTuple):
    text: str
    """For the model."""
    note: str
    """For the user: a few words on what the model got."""


def describe(value: Any) -> Description:
    """A string goes in as it is. Anything else that is large goes in as a summary, which says so."""
    if isinstance(value, str):
        short = len(value) <= 40
        return Description(value, repr(mask(value)) if short else f"{len(value):,} characters of text")
    if value is None or isinstance(value, Real):
        return Description(str(value), str(value))
    if is_a(value, "pandas", "DataFrame"):
        return _table(value, "DataFrame")
    if is_a(value, "pandas", "Series"):
        return _table(value.to_frame(name="value" if value.name is None else value.name), "Series")
    if is_a(value, "pandas", "Index"):
        value = value.tolist()
    if inspect.isfunction(value) or inspect.isclass(value):
        with suppress(OSError, TypeError):
            return Description(inspect.getsource(value), "its source")
    text, kind = str(value), outline(value)
    if is_a(value, "numpy", "ndarray") and "..." in text:
        return Description(f"A large {kind}. Its edges:\n{text}", f"{kind}, as its edges only")
    if len(text) > WHOLE_VALUE_CHARS:
        cut = f"the first {WHOLE_VALUE_CHARS:,} of {len(text):,} characters"
        return Description(f"{text[:WHOLE_VALUE_CHARS]}\n[A large {kind}: {cut}.]", f"{kind}, as {cut}")
    return Description(text, f"{kind}, not called" if inspect.isroutine(value) else kind)


def outline(value: Any) -> str:
    """The kind and size of a value, without any of its data."""
    kind = type(value).__name__
    if is_a(value, "numpy", "ndarray"):
        return f"array of {value.dtype}, shape {value.shape}"
    if is_a(value, "pandas", "DataFrame"):
        return f"{kind} of {count(len(value), 'row')} and {count(value.shape[1], 'column')}"
    if isinstance(value, list | tuple | set | dict) or is_a(value, "pandas", "Series"):
        return f"{kind} of {count(len(value), 'item')}"
    return kind


def dtypes(frame: Any) -> str:
    """The names and dtypes of a DataFrame's columns, on one line."""
    listed = [f"{name!r} ({dtype})" for name, dtype in frame.dtypes.iloc[:500].items()]
    return ", ".join(listed) + (", and more" if frame.shape[1] > len(listed) else "")


def picture(value: Any) -> Any | None:
    """What ``images=`` takes for ``value``, if it is a figure or an image."""
    if is_a(value, "matplotlib.axes", "Axes") or is_a(value, "seaborn.axisgrid", "Grid"):
        value = value.figure
    if is_a(value, "matplotlib.figure", "Figure") or is_a(value, "PIL.Image", "Image"):
        return value
    if is_a(value, "IPython.display", "Image") and isinstance(value.data, bytes):
        return value.data
    if isinstance(value, bytes) and value.startswith((b"\x89PNG\r\n", b"\xff\xd8\xff", b"GIF8")):
        return value
    return None


def is_a(value: Any, module: str, name: str) -> bool:
    """``isinstance`` without an import: no value is of a class whose module was never loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _table(frame: Any, kind: str) -> Description:
    rows, columns = frame.shape
    size = f"{kind} of {count(rows, 'row')}"
    if kind == "DataFrame":
        size += f" and {count(columns, 'column')}"
    if frame.size <= WHOLE_TABLE_CHARS and len(whole := _csv(frame)) <= WHOLE_TABLE_CHARS:
        return Description(f"\n```csv\n{whole}```\n", size)
    # Evenly spaced and not random, so that the same frame always gives the same prompt.
    shown = min(rows, SAMPLE_ROWS)
    positions = [index * (rows - 1) // max(shown - 1, 1) for index in range(shown)]
    sample = frame.iloc[positions, :SAMPLE_COLUMNS].astype(object).map(_shortened)
    what = f"a sample of {count(shown, 'row')}"
    if columns > SAMPLE_COLUMNS:
        what += f" and the first {SAMPLE_COLUMNS} columns"
    text = (
        f"\nA {size}, too large to show in full.\nColumns: {dtypes(frame)}\n"
        f"This is only {what}:\n```csv\n{_csv(sample)}```\n"
    )
    return Description(text, f"{size}, as shape, dtypes and {what}")


def _csv(frame: Any) -> str:
    counted = frame.index.name is None and list(frame.index) == list(range(len(frame)))
    return str(frame.to_csv(index=not counted, lineterminator="\n"))


def _shortened(cell: Any) -> Any:
    text = str(cell)
    return text[:SAMPLE_CELL_CHARS] + "…" if len(text) > SAMPLE_CELL_CHARS else cell
