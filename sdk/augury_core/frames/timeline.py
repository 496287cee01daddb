"""What the plot shows: who did what, from when to when."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from augury_core import events as ev

HUMAN = "human"
Activity = Literal["model call", "failed call", "tool", "wait"]


@dataclass(frozen=True)
class Span:
    lane: str
    activity: Activity
    start: float
    end: float


@dataclass(frozen=True)
class Mark:
    lane: str
    time: float
    signal: str | None


@dataclass
class Timeline:
    """Its clock stands still between turns and runs, so that a night's pause does not flatten the work."""

    title: str = ""
    agents: list[str] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    phases: list[tuple[float, ev.Phase | None]] = field(default_factory=list)
    pauses: list[float] = field(default_factory=list)
    end: float = 0.0


def agent_names(events: Iterable[ev.Event]) -> list[str]:
    """In the team file's order, which decides their colours."""
    names: dict[str, None] = {}
    for event in events:
        match event:
            case ev.SessionStarted(team={"agents": list(agents)}):
                # An id that holds a ${VARIABLE} shows up, expanded, with that agent's first event.
                names |= {str(agent["id"]): None for agent in agents if "${" not in str(agent["id"])}
            case ev.AgentEvent() if event.agent:
                names[event.agent] = None
    return [name for name in names if name != HUMAN]


def timeline(events: Iterable[ev.Event]) -> Timeline:
    events = [event for event in events if event.stored]
    line = Timeline(agents=agent_names(events))
    begun: dict[object, tuple[str, Activity, float]] = {}
    busy: set[str] = set()
    last = 0.0

    def finish(key: object, activity: Activity | None = None) -> None:
        if key in begun:
            lane, begun_as, start = begun.pop(key)
            line.spans.append(Span(lane, activity or begun_as, start, line.end))

    for event in events:
        if busy and not isinstance(event, ev.TurnStarted):
            line.end += max(0, event.time - last)
        elif line.end and isinstance(event, ev.TurnStarted | ev.RunStarted):
            line.pauses.append(line.end)
        last, now = event.time, line.end
        match event:
            case ev.TurnStarted():
                busy.add("")
                line.title = line.title or event.task
                for key in [key for key, (_, activity, _) in begun.items() if activity != "wait"]:
                    finish(key)  # A crash cut it short.
            case ev.TurnEnded():
                busy.discard("")
            case ev.RunStarted():
                busy.add(event.run)
                line.marks.append(Mark(HUMAN, now, None))
            case ev.RunEnded():
                busy.discard(event.run)
                line.marks += [] if event.error else [Mark(event.agent, now, None)]
            case ev.PhaseChanged():
                line.phases.append((now, event.phase))
            case ev.MessageSent():
                line.marks.append(Mark(event.author, now, event.signal))
            case ev.StepStarted():
                begun[event.seq] = (event.agent, "model call", now)
            case ev.Replied():
                finish(event.step)
            case ev.StepFailed():
                finish(event.step, "failed call")
            case ev.ToolStarted():
                begun[event.step, event.call_id] = (event.agent, "tool", now)
            case ev.ToolFinished():
                finish((event.step, event.call_id))
            case ev.RequestOpened():
                begun[event.id] = (HUMAN, "wait", now)
            case ev.RequestSettled():
                finish(event.id)
    for key in list(begun):
        finish(key)
    return line
