"""Events as DataFrames, with the same columns and dtypes for one agent, for a team, and when empty."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from augury_core.events import Event
from augury_core.frames.rows import Row, event_rows, message_rows, tool_call_rows, usage_rows
from augury_core.text import encodable

if TYPE_CHECKING:
    import pandas as pd

TRANSCRIPT_COLUMNS = "seq time phase thread author mentions signal content"
_NUMBERS = {"seq": "int64", "seconds": "float64"} | dict.fromkeys(
    ("step", "row", "input_tokens", "cached_tokens", "output_tokens"), "Int64"
)


def transcript(events: Iterable[Event]) -> "pd.DataFrame":
    """A row for each message. For one agent, the messages are its prompts and replies."""
    return _frame(message_rows(events), TRANSCRIPT_COLUMNS)


def events(events: Iterable[Event]) -> "pd.DataFrame":
    """A row for each event. ``data`` holds, as JSON, the fields that have no column."""
    return _frame(event_rows(events), "seq time event agent run step call_id phase text data")


def tool_calls(events: Iterable[Event]) -> "pd.DataFrame":
    """A row for each tool call, with its latest status. ``step`` and ``call_id`` are its key."""
    return _frame(
        tool_call_rows(events), "seq time agent run step call_id phase name arguments status result seconds"
    )


def usage(events: Iterable[Event]) -> "pd.DataFrame":
    """A row for each model call. A count that the provider did not give is missing, and not zero."""
    return _frame(
        usage_rows(events),
        "step time agent run row phase model seconds input_tokens cached_tokens output_tokens error",
    )


def _frame(rows: Iterable[Row], columns: str) -> "pd.DataFrame":
    import pandas as pd

    rows = list(rows)
    return pd.DataFrame({name: _column(name, [row.get(name) for row in rows]) for name in columns.split()})


def _column(name: str, values: list[Any]) -> "pd.Series[Any]":
    import pandas as pd

    if name in _NUMBERS:
        return pd.Series(values, dtype=_NUMBERS[name])
    if name == "time":
        microseconds = pd.Series([round(value * 1e6) for value in values], dtype="int64")
        return microseconds.astype("datetime64[us]").dt.tz_localize("UTC")
    if name == "mentions":
        return pd.Series([[encodable(item) for item in value] for value in values], dtype=object)
    # The dtype that this version of pandas gives to text.
    return pd.Series([value and encodable(value) for value in values], dtype=pd.Series([""]).dtype)
