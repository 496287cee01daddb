"""Puts a notebook's values into words, or pictures, that a model can read."""

import inspect
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

from augury_core.prompts.spelling import NoText, spelled, with_spelled_cells
from augury_core.prompts.spelling import is_a as is_a
from augury_core.runtime.text import count
from augury_core.secrets import before_cut, mask, mask_reversibly

WHOLE_TABLE_CHARS = 8_000
WHOLE_VALUE_CHARS = 20_000
WHOLE_PART_CELLS = 3_000
SAMPLE_ROWS = 10
SAMPLE_COLUMNS = 60
SAMPLE_CELL_CHARS = 200


class Description(NamedTuple):
    text: str
    """For the model."""
    note: str
    """For the user: a few words on what the model got."""


def describe(value: Any) -> Description:
    """As ``for_prompt``, for a model that explores, to which even an address tells something."""
    try:
        return for_prompt(value)
    except NoText:
        return Description(without_middle(str(value)), outline(value))


def for_prompt(value: Any) -> Description:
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
    kind, summarised = outline(value), []

    def large(part: Any) -> str | None:
        is_known = is_a(part, "numpy", "ndarray") or any(
            is_a(part, "pandas", n) for n in ("Series", "DataFrame")
        )
        if not is_known or part.size <= WHOLE_PART_CELLS:
            return None
        summarised.append(part)
        return for_prompt(part).text

    if is_a(value, "numpy", "ndarray"):
        if "..." in (text := str(value)):
            return Description(f"A large {kind}. Its edges:\n{text}", f"{kind}, as its edges only")
        if value.dtype == object and (mended := spelled(value, large=large)) != str(value.tolist()):
            text = mended
    else:
        text = spelled(value, large=large)
    if summarised:
        kind += f", with {count(len(summarised), 'large part')} summarised"
    if len(text) > WHOLE_VALUE_CHARS:
        kept = f"the first {WHOLE_VALUE_CHARS:,} of {len(text):,} characters"
        start = before_cut(text[:WHOLE_VALUE_CHARS])
        return Description(f"{start}\n[A large {kind}: {kept}.]", f"{kind}, as {kept}")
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


def without_middle(text: str, most: int = WHOLE_VALUE_CHARS) -> str:
    text = mask_reversibly(text)  # Before the cut, as half of a secret cannot be masked.
    half, extra = most // 2, len(text) - most
    return f"{text[:half]}\n[{extra:,} characters left out]\n{text[-half:]}" if extra > 0 else text.strip()


def _table(frame: Any, kind: str) -> Description:
    rows, columns = frame.shape
    size = f"{kind} of {count(rows, 'row')}"
    if kind == "DataFrame":
        size += f" and {count(columns, 'column')}"
    if frame.size <= WHOLE_TABLE_CHARS and len(whole := _csv(with_spelled_cells(frame))) <= WHOLE_TABLE_CHARS:
        return Description(f"\n```csv\n{whole}```\n", size)
    # Evenly spaced and not random, so that the same frame always gives the same prompt.
    shown = min(rows, SAMPLE_ROWS)
    positions = [index * (rows - 1) // max(shown - 1, 1) for index in range(shown)]
    sample = with_spelled_cells(frame.iloc[positions, :SAMPLE_COLUMNS]).apply(_shortened)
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


def _shortened(column: Any) -> Any:
    def short(cell: Any) -> Any:
        text = str(cell)
        return before_cut(text[:SAMPLE_CELL_CHARS]) + "…" if len(text) > SAMPLE_CELL_CHARS else cell

    return column if column.dtype.kind == "f" else column.astype(object).map(short)  # A float32 would widen.
