"""Folds events into the rows of the four tables. The exports read the same rows."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from augury_core import events as ev
from augury_core.events.codec import to_json

Row = dict[str, Any]

_TEXT_FIELDS = ("content", "instruction", "task", "title", "error", "problem", "result", "summary", "text")


def _with_phase(events: Iterable[ev.Event]) -> Iterator[tuple[ev.Event, str | None]]:
    """Each stored event, with the phase that it happened in."""
    phase: ev.Phase | None = None
    for event in events:
        if isinstance(event, ev.PhaseChanged):
            phase = event.phase
        if event.stored:
            yield event, phase.value if phase else None


def message_rows(events: Iterable[ev.Event]) -> Iterator[Row]:
    """A team's messages, or one agent's prompts and replies."""
    threads: dict[str, str] = {}
    prompted: set[str] = set()
    for event in events:
        match event:
            case ev.MessageSent():
                yield _message(event, event.thread, event.author, event.content) | {
                    "phase": event.phase.value if event.phase else None,
                    "mentions": list(event.mentions),
                    "signal": event.signal,
                }
            case ev.RunStarted():
                threads[event.run] = event.session or event.run
                prompted.discard(event.run)
            case ev.Prompted() if event.run in threads:
                # A run's later prompts are Augury's own: a refused reply, a verification.
                author = "augury" if event.run in prompted else "human"
                prompted.add(event.run)
                yield _message(event, threads[event.run], author, event.text)
            case ev.Replied() if event.run in threads and (event.text or not event.tool_calls):
                yield _message(event, threads[event.run], event.agent, event.text)


def _message(event: ev.Event, thread: str, author: str, content: str) -> Row:
    return _when(event) | {"thread": thread, "author": author, "mentions": [], "content": content}


def event_rows(events: Iterable[ev.Event]) -> Iterator[Row]:
    for event, phase in _with_phase(events):
        data = json.loads(to_json(event))
        for image in data.get("images", ()):
            del image["base64"]
        text = next((name for name in _TEXT_FIELDS if data.get(name)), "")
        row = {name: data.pop(name, None) or None for name in ("event", "agent", "run", "step", "call_id")}
        row |= {"seq": data.pop("seq"), "time": data.pop("time"), "text": data.pop(text, None)}
        match event:
            case ev.StepStarted():
                row["step"] = event.seq
            case ev.MessageSent():
                row["agent"] = event.author
        yield row | {"phase": phase, "data": json.dumps(data, ensure_ascii=False)}


def usage_rows(events: Iterable[ev.Event]) -> list[Row]:
    rows: list[Row] = []
    steps: dict[int, Row] = {}
    positions: dict[str, int | None] = {}
    for event, phase in _with_phase(events):
        match event:
            case ev.RunStarted():
                positions[event.run] = event.row
            case ev.StepStarted():
                row = _who(event, event.seq, phase) | {"row": positions.get(event.run), "model": event.model}
                rows.append(row)
                steps[event.seq] = row
            case ev.Replied() if event.step in steps:
                steps.pop(event.step).update(
                    seconds=event.seconds,
                    input_tokens=event.usage.input_tokens,
                    cached_tokens=event.usage.cached_tokens,
                    output_tokens=event.usage.output_tokens,
                )
            case ev.StepFailed() if event.step in steps:
                row = steps.pop(event.step)
                row.update(seconds=event.time - row["time"], error=event.error)
    return rows


def tool_call_rows(events: Iterable[ev.Event]) -> list[Row]:
    rows: dict[tuple[str, int, str], Row] = {}
    requests: dict[str, Row] = {}

    def row_of(event: ev.AgentEvent, step: int, call_id: str, phase: str | None) -> Row:
        new = _who(event, step, phase) | {"call_id": call_id, "arguments": "{}", "status": "queued"}
        return rows.setdefault((event.run, step, call_id), new)

    for event, phase in _with_phase(events):
        match event:
            case ev.Replied():
                for call in event.tool_calls:
                    row = row_of(event, event.step, call.id, phase)
                    row.update(name=call.name, arguments=_as_json(call.arguments))
            case ev.ToolStarted():
                row = row_of(event, event.step, event.call_id, phase)
                row.update(_when(event), name=event.name, arguments=_as_json(event.arguments))
                row.update(status="running", result=None, seconds=None)
            case ev.ToolFinished():
                row = row_of(event, event.step, event.call_id, phase)
                row["seconds"] = event.time - row["time"] if row["status"] == "running" else None
                row.update(name=event.name, status=event.status, result=event.result)
            case ev.RequestOpened(call=ev.ToolCall(id=call_id)):
                requests[event.id] = row_of(event, event.step, call_id, phase)
            case ev.RequestSettled() if event.id in requests:
                row = requests.pop(event.id)
                if event.outcome != "approved":
                    row.update(status="denied", result=event.text or f"The request was {event.outcome}.")
    return list(rows.values())


def _when(event: ev.Event) -> Row:
    return {"seq": event.seq, "time": event.time}


def _who(event: ev.AgentEvent, step: int, phase: str | None) -> Row:
    return _when(event) | {"step": step, "agent": event.agent, "run": event.run or None, "phase": phase}


def _as_json(arguments: dict[str, Any]) -> str:
    # Parquet has no column type for mappings whose keys and values differ from row to row.
    return json.dumps(arguments, ensure_ascii=False, default=repr)
