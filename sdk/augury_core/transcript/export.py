"""Events as a file: CSV for a spreadsheet, JSON Lines for a program, and a page with no scripts."""

import csv
import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timezone
from pathlib import Path

from augury_core import events as ev
from augury_core.errors import ValidationError
from augury_core.events.codec import to_json
from augury_core.runtime.files import replacing
from augury_core.runtime.text import count, encodable
from augury_core.transcript import labels
from augury_core.transcript.items import Ask, Call, Item, ItemFold, Message, Note, Thought
from augury_core.transcript.safe_html import escaped, render
from augury_core.transcript.tables import TRANSCRIPT_COLUMNS, message_rows

_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --tint: #8881; --rule: #8884 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere }
h1 { font-size: 1.4rem; margin: 0 }
body > h2 { font-size: 1rem; margin-top: 1.8rem; border-bottom: 1px solid var(--rule) }
article { border-left: 3px solid; padding-left: .8rem; margin: 1rem 0 }
article :is(h1, h2, h3) { font-size: 1rem }
article p { margin: .2rem 0 }
small, summary { opacity: .75; font-size: .85rem }
header > * { margin-right: .5rem }
mark { background: var(--tint); color: inherit; border: 1px solid var(--rule); border-radius: 3px;
  padding: 0 .3rem; font-size: .75rem }
body > details { margin-left: 1rem }
pre { background: var(--tint); padding: .5rem; white-space: pre-wrap; font-size: .85rem }
table { border-collapse: collapse }
td, th { border: 1px solid var(--rule); padding: .2rem .5rem }
</style>
"""


def page(events: Sequence[ev.Event]) -> Iterator[str]:
    fold = ItemFold()
    items = sorted(fold.all(events), key=lambda item: item.seq)
    title = escaped(f"Session {fold.session.id}" if fold.session else "Transcript")
    facts = [
        f"{_moment(events[0].time):%Y-%m-%d %H:%M} UTC" if events else "",
        ", ".join(fold.models),
        count(fold.steps, "step"),
        labels.spent(fold.usage),
        "replayed" * fold.replayed,
    ]
    yield f"{_HEAD}<title>{title}</title></head><body>\n<h1>{title}</h1>\n"
    yield f"<small>{escaped(' · '.join(filter(None, facts)))}</small>\n"
    yield from (_html(item, fold) for item in items)
    yield "</body></html>\n"


def _html(item: Item, fold: ItemFold) -> str:
    border = labels.colour(item.agent, fold.agents)

    def article(author: str, where: str, badge: str, body: str, time: float = item.time) -> str:
        return (
            f'<article style="border-color: {border}"><header><b>{escaped(author)}</b>'
            f"<small>{escaped(where)}</small><small>{_moment(time):%H:%M:%S}</small>"
            f"{badge and f'<mark>{escaped(badge)}</mark>'}</header>{body}</article>\n"
        )

    match item:
        case Message():
            where = (item.thread or "") + "".join(f" @{name}" for name in item.to)
            badge = item.signal or ("task" if item.kind == "task" else "cut short" * item.cut)
            return article(item.agent, where, badge, (_code if fold.holds_value(item) else render)(item.text))
        case Thought():
            return _folded(f"{item.agent} thought", render(item.text))
        case Call(shown=True):
            arguments = "\n".join(f"{name}: {value}" for name, value in item.spelled().items())
            return _folded(f"{item.agent}: {item.name} ({item.status})", _code(arguments) + _code(item.text))
        case Ask(opened=opened, settled=settled):
            detail = _code("\n".join(filter(None, [opened.detail, *labels.option_lines(opened)])))
            body = f"<p>{escaped(opened.title)}</p>{detail}"
            html = article(item.agent or "team", opened.id, "request", body)
            if settled:
                outcome = labels.outcome(opened, settled)
                said = render(settled.text) + _code(labels.edit(settled))
                html += article(settled.by, opened.id, outcome, said, settled.time)
            return html
        case Note(kind="phase") if item.phase is not ev.Phase.COMPLETED:
            return f"<h2>{item.text}</h2>\n"
        case Note(kind="ending"):
            source = _code(item.text)
            shown = source if fold.is_typed or not source else render(item.text) + _folded("Source", source)
            remarks = "".join(f"<p>{escaped(line)}</p>" for line in item.detail.splitlines())
            what = "result" if item.reason is ev.Reason.COMPLETED else "last word"
            return article(what, "", str(item.reason), shown + remarks)
        case Note(kind="count"):
            return article("count", "", item.text, _code(item.detail))
        case Note(kind="failure"):
            return article(item.agent, "", "failed", _code(item.text))
        case Note(kind="notice"):
            return f"<p><small>{escaped(item.text)}</small></p>\n"
        case Note(kind="compaction" | "misfit" | "verdict" | "revocation"):
            return _folded(item.text, _code(item.detail))
    return ""


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{escaped(summary)}</summary>{body}</details>\n"


def _moment(time: float) -> datetime:
    return datetime.fromtimestamp(time, timezone.utc)


def _code(text: str) -> str:
    return f"<pre>{escaped(text)}</pre>" if text else ""


def export(events: Iterable[ev.Event], path: str | os.PathLike[str]) -> Path:
    """Write the transcript (``.csv``), every event (``.jsonl``) or a page (``.html``). Returns the path."""
    path = Path(path).expanduser()
    write = _FORMATS.get(path.suffix.lower())
    if write is None:
        raise ValidationError(
            f"Cannot tell the format of {str(path)!r}. End its name in .csv, .jsonl or .html."
        )
    try:
        with replacing(Path(os.path.realpath(path))) as file:
            for text in write([event for event in events if event.stored]):
                file.write(encodable(text).encode())
    except OSError as error:
        raise ValidationError(
            f"Cannot write {path}: {error.strerror}. Choose a folder that exists and has room, "
            "and close the file if a program has it open."
        ) from None
    return path


def _csv(events: list[ev.Event]) -> Iterable[str]:
    file = io.StringIO()
    # Quotes keep a cell whole where the spreadsheet also splits at semicolons or tabs.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    columns = TRANSCRIPT_COLUMNS.split()
    writer.writerow(columns)
    for row in message_rows(events):
        row["time"] = f"{_moment(row['time']):%Y-%m-%d %H:%M:%S}"
        row["mentions"] = ", ".join(row["mentions"])
        writer.writerow([row["seq"], *(_cell(row.get(name) or "") for name in columns[1:])])
    return "\ufeff", file.getvalue()  # Without the mark, Excel does not read UTF-8.


def _cell(text: str) -> str:
    text = text.replace("\0", "\ufffd")
    is_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text


_FORMATS: dict[str, Callable[[list[ev.Event]], Iterable[str]]] = {
    ".csv": _csv,
    ".jsonl": lambda events: (f"{to_json(event)}\n" for event in events),
    ".html": page,
}
