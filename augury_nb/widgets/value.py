"""A typed value as HTML, with records as tables and text as it is: in a view, or as a cell's result."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from itertools import islice
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.lib.pretty import pretty
from pydantic import BaseModel

from augury_core.errors import printable
from augury_core.secrets import mask
from augury_core.transcript.safe_html import escaped
from augury_nb.kernel.describe import is_a
from augury_nb.widgets import markup

MAX_ROWS = 50
MAX_COLUMNS = 500
MAX_NESTED_ROWS = 10
MAX_DEPTH = 3

_SEQUENCES = (list, tuple, set, frozenset)


def value_html(value: Any, *, prose: bool = False) -> str:
    """Safe for any value, of bounded size, and without its secrets.

    With ``prose``, for an answer of no named type, text of several lines is drawn as Markdown.
    """
    if isinstance(value, str) and not isinstance(value, Enum):
        if prose and "\n" in value.strip():
            body = markup.markdown(mask(value))
        else:
            body = f'<pre class="aug-text">{markup.whole(mask(value)) or markup.muted("empty text")}</pre>'
    elif is_a(value, "pandas", "DataFrame"):
        body = _rows(value.head(MAX_ROWS).to_dict("records"), 0) + _more(len(value), MAX_ROWS)
    elif (_fields(value) is not None or isinstance(value, _SEQUENCES)) and value:
        body = _part(value, 0)
    else:
        body = f"<code>{escaped(value_text(value))}</code>"
    return f'<div class="aug-value">{body}</div>'


def value_text(value: Any) -> str:
    """Text of several lines as it reads, and anything else as IPython would print it."""
    return printable(mask(value if isinstance(value, str) and "\n" in value else pretty(value)))


def _text(value: Any) -> str:
    html = markup.whole(text := mask(str(value)), 2000)
    # An untrusted notebook drops the style sheet.
    style = "white-space:pre-wrap;text-align:left"
    return html if text == " ".join(text.split()) else f'<div style="{style}">{html}</div>'


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    return None


def _part(value: Any, depth: int) -> str:
    limit = MAX_NESTED_ROWS if depth else MAX_ROWS
    fields = _fields(value)
    if isinstance(value, Enum):
        return _text(value.value if isinstance(value.value, str) else value.name)
    if fields is None and not isinstance(value, _SEQUENCES):
        return markup.muted("None") if value is None else _text(value)
    if depth >= MAX_DEPTH or not (value if fields is None else fields):
        return markup.muted(markup.line(mask(repr(value))))
    if fields is not None:
        rows = (
            f"<tr><th>{_text(name)}</th><td>{_part(item, depth + 1)}</td></tr>"
            for name, item in islice(fields.items(), MAX_ROWS)
        )
        return f"<table>{''.join(rows)}</table>{_more(len(fields), MAX_ROWS)}"
    items = list(islice(value, limit))
    records = [record for item in items if (record := _fields(item)) is not None]
    if len(records) == len(items):
        return _rows(records, depth) + _more(len(value), limit)
    parts = [_part(item, depth + 1) for item in items]
    if all(len(part) <= 30 and "," not in part for part in parts):
        return ", ".join(parts) + _more(len(value), limit)
    return f"<ul>{''.join(f'<li>{part}</li>' for part in parts)}</ul>{_more(len(value), limit)}"


def _rows(records: Sequence[Mapping[Any, Any]], depth: int) -> str:
    names = list(dict.fromkeys(name for record in records for name in record))
    align = {
        name: ' class="aug-number"' if _is_numeric([record.get(name) for record in records]) else ""
        for name in names[:MAX_COLUMNS]
    }
    head = "".join(f"<th{align[name]}>{_text(name)}</th>" for name in align)
    body = "".join(
        "<tr>" + "".join(f"<td{align[n]}>{_part(record.get(n, ''), depth + 1)}</td>" for n in align) + "</tr>"
        for record in records
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>" + _more(
        len(names), MAX_COLUMNS, " columns"
    )


def _is_numeric(column: Sequence[Any]) -> bool:
    return {type(cell) for cell in column} - {type(None)} in ({int}, {float}, {int, float})


def _more(total: int, shown: int, what: str = "") -> str:
    return f"<div>{markup.muted(f'… and {total - shown:,} more{what}')}</div>" if total > shown else ""


def show_result_well(value: Any, html: str) -> None:
    """Have this one object look like ``html`` when IPython displays it as the cell's result."""
    if isinstance(value, int | float) or is_a(value, "pandas", "DataFrame"):
        return
    # The style sheet comes with the run's view, just above.
    _for_this_cell("text/html", value, lambda _: markup.saved(html, markup.clipped(value_text(value))))
    if isinstance(value, str) or _holds_secret(pretty(value)):
        _for_this_cell("text/plain", value, lambda _, printer, cycle: printer.text(value_text(value)))


def show_frame_inert(frame: Any) -> None:
    """pandas escapes a cell's HTML, but leaves MathJax to make a link of a model's ``$\\href{...}$``.

    The frame keeps its secrets, and its display has masks.
    """
    shown = frame
    for position, dtype in enumerate(frame.dtypes):
        # pandas cuts long cells, and half of a secret cannot be masked.
        if dtype.kind == "O" and _holds_secret(
            "\n".join(map(str, cells := frame.iloc[:, position].tolist()))
        ):
            shown = frame.copy() if shown is frame else shown
            shown.isetitem(position, [mask(str(cell)) for cell in cells])
    if shown is not frame or _holds_secret(repr(frame)):
        _for_this_cell("text/plain", frame, lambda _, printer, cycle: printer.text(mask(repr(shown))))
    if html := shown._repr_html_():
        wrapped = markup.saved(mask(html), mask(repr(shown)), markup.NO_MATH_CLASSES)
        _for_this_cell("text/html", frame, lambda _: wrapped)


def _holds_secret(text: str) -> bool:
    return mask(text) != text


def hide_result(value: Any) -> None:
    """Have this one object be the cell's result, ``_``, without being displayed again."""
    _for_this_cell(None, value, lambda _: None)


def _for_this_cell(media_type: str | None, value: Any, printer: Callable[..., object]) -> None:
    """With no ``media_type``, ``printer`` stands in for the whole display."""
    shell: Any = get_ipython()
    display = shell.display_formatter
    formatter = display.formatters[media_type] if media_type else display.ipython_display_formatter

    def forget(result: object) -> None:
        formatter.singleton_printers.pop(id(value), None)
        shell.events.unregister("post_run_cell", forget)

    formatter.singleton_printers[id(value)] = printer
    shell.events.register("post_run_cell", forget)
