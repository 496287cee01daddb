"""A session as one HTML page, which runs nothing and loads nothing."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timezone
from html import escape

from augury_core import events as ev
from augury_core.errors import printable
from augury_core.frames import labels
from augury_core.frames.palette import HUMAN_COLOUR, agent_colour
from augury_core.frames.rows import Row, message_rows, tool_call_rows
from augury_core.frames.timeline import agent_names
from augury_core.markdown import render
from augury_core.text import count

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
    colours = {name: agent_colour(index) for index, name in enumerate(agent_names(events))}
    messages = {row["seq"]: row for row in message_rows(events)}
    requests = {event.id: event for event in events if isinstance(event, ev.RequestOpened)}
    # A message that was sent is on the page already.
    calls = {
        row["seq"]: row
        for row in tool_call_rows(events)
        if (row["name"], row["status"]) != ("send_message", "completed")
    }
    yield _HEAD
    yield from _heading(events)
    for event in events:
        if said := _said(event, messages.get(event.seq), requests):
            author, where, badge, body = said
            yield (
                f'<article style="border-color: {colours.get(author, HUMAN_COLOUR)}"><header>'
                f"<b>{_text(author)}</b><small>{_text(where)}</small><small>{_moment(event):%H:%M:%S}</small>"
                f"{badge and f'<mark>{_text(badge)}</mark>'}</header>{body}</article>\n"
            )
        if isinstance(event, ev.PhaseChanged) and event.phase and event.phase is not ev.Phase.COMPLETED:
            yield f"<h2>{event.phase.label}</h2>\n"
        if call := calls.get(event.seq):
            summary = _text(f"{call['agent']}: {call['name']} ({call['status']})")
            body = _code(call["arguments"]) + _code(call.get("result") or "")
            yield f"<details><summary>{summary}</summary>{body}</details>\n"
    yield "</body></html>\n"


def _heading(events: Sequence[ev.Event]) -> Iterator[str]:
    started = next((event for event in events if isinstance(event, ev.SessionStarted)), None)
    title = _text(f"Session {started.id}" if started else "Transcript")
    replies = [event for event in events if isinstance(event, ev.Replied)]
    tokens = sum((reply.usage for reply in replies), ev.Usage()).total_tokens
    facts = [
        f"{_moment(events[0]):%Y-%m-%d %H:%M} UTC" if events else "",
        ", ".join(dict.fromkeys(reply.model for reply in replies)),
        count(len(replies), "step"),
        f"{tokens:,} tokens" if tokens else "",
        "replayed" if any(getattr(event, "replayed", False) for event in events) else "",
    ]
    yield f"<title>{title}</title></head><body>\n<h1>{title}</h1>\n"
    yield f"<small>{_text(' · '.join(filter(None, facts)))}</small>\n"


def _said(
    event: ev.Event, message: Row | None, requests: Mapping[str, ev.RequestOpened]
) -> tuple[str, str, str, str] | None:
    """The author, the thread, a badge, and the body's HTML."""
    if message:
        to = "".join(f" @{name}" for name in message["mentions"])
        return (
            message["author"],
            message["thread"] + to,
            message.get("signal") or "",
            render(message["content"]),
        )
    match event:
        case ev.TurnStarted() if event.task:
            return "human", "", "task", render(event.task)
        case ev.Replied(run="") if event.text:
            return event.agent, "", "", render(event.text)
        case ev.RequestOpened():
            return (
                event.agent or "team",
                event.id,
                "request",
                f"<p>{_text(event.title)}</p>{_code(event.detail)}",
            )
        case ev.RequestSettled():
            return event.by, event.id, labels.outcome(requests.get(event.id), event), render(event.text)
        case ev.AgentFailed() | ev.RunEnded() if event.error:
            return event.agent, "", "failed", _code(event.error)
        case ev.TurnEnded():
            return "result", "", event.reason.value, render(event.text) + render(event.detail)
    return None


def _moment(event: ev.Event) -> datetime:
    return datetime.fromtimestamp(event.time, timezone.utc)


def _text(text: str) -> str:
    return escape(printable(text))


def _code(text: str) -> str:
    return f"<pre>{_text(text)}</pre>" if text else ""
