"""Events as lines of the transcript."""

import time

from rich.text import Text

from augury_cli.console import indented, inert
from augury_cli.terminal.cards import card
from augury_core import events as ev
from augury_core.frames import labels
from augury_core.frames.palette import HUMAN_COLOUR, agent_colour
from augury_core.team.file.load import from_mapping
from augury_core.text import one_line

FINISHED = {ev.Reason.COMPLETED, ev.Reason.IDLE}
"""The endings that leave no work undone."""
_MESSAGING = {"send_message", "create_thread", "ask_user"}
"""Tools whose success shows as a message, a thread or a card."""


class Transcript:
    """Turns events into text, in order. It remembers only what a later event refers back to."""

    def __init__(self, *, cards: bool) -> None:
        """Without ``cards``, the caller draws each request, when it is that one's turn to be answered."""
        self._cards = cards
        self._colours: dict[str, str] = {}
        self._requests: dict[str, ev.RequestOpened] = {}
        self._phase: ev.Phase | None = None
        self._scripted: set[str] = set()

    def show(self, event: ev.Event) -> Text | None:
        """``None`` for an event that the reader has no need of."""
        match event:
            case ev.SessionStarted():
                agents = from_mapping(event.team, lenient=True).config.agents
                self._colours = {agent.id: agent_colour(n) for n, agent in enumerate(agents)}
                self._scripted = {agent.id for agent in agents if agent.scripted}
            case ev.TurnStarted():
                self._phase = None
                parts = [self._said(event, "human", "task", event.task) if event.task else None]
                parts += [self._enter(phase) for phase in event.phases[:1]]
                return Text("\n").join(filter(None, parts)) or _aside("The session goes on.")
            case ev.PhaseChanged():
                return self._enter(event.phase)
            case ev.MessageSent():
                to = "".join(f" @{name}" for name in event.mentions)
                return self._said(event, event.author, f"#{event.thread}{to}", event.content)
            case ev.Replied() if event.text.strip() and event.run != "summary":
                return self._said(event, event.agent, "cut short" if event.truncated else "", event.text)
            case ev.ThreadCreated() if event.agent:
                return _aside(f"{event.agent} made #{event.name} with {', '.join(event.participants)}")
            case ev.RosterChanged():
                return _aside(f"At work: {', '.join(event.active)}")
            case ev.ToolStarted() if event.name not in _MESSAGING:
                about = one_line(" ".join(map(str, event.arguments.values())), 100)
                return Text.assemble(
                    "  ▸ ", self._name(event.agent), (f" {one_line(event.name)} {about}", "dim")
                )
            case ev.ToolFinished() if event.status not in {"completed", "pending_approval"}:
                return _aside(f"{event.agent}: {event.name} {event.status}. {event.result}", "yellow", "✗")
            case ev.RequestOpened():
                self._requests[event.id] = event
                return card(event, answerable=False) if self._cards else None
            case ev.RequestSettled():
                return _verdict(self._requests.pop(event.id, None), event)
            case ev.Compacted():
                return _aside(f"{event.agent}'s conversation was shortened. The log keeps all of it.")
            case ev.AgentFailed():
                return indented(Text(inert(f"✗ {event.agent} failed: {event.error}"), "red"))
            case ev.TurnEnded():
                return _ending(event)
        return None

    def _name(self, agent: str) -> Text:
        return Text(
            one_line("you" if agent == "human" else agent), f"bold {self._colours.get(agent, HUMAN_COLOUR)}"
        )

    def _said(self, event: ev.Event, author: str, where: str, text: str) -> Text:
        clock = time.strftime("%H:%M:%S", time.localtime(event.time))
        about = filter(None, ["(scripted)" * (author in self._scripted), one_line(where), clock])
        head = Text.assemble(self._name(author), ("  " + "  ".join(about), "dim"))
        return Text.assemble(head, "\n", indented(Text(inert(text).strip("\n"))))

    def _enter(self, phase: ev.Phase | None) -> Text | None:
        if phase is not None and phase in {self._phase, ev.Phase.COMPLETED}:
            return None
        self._phase = phase
        return _heading(f"{phase.value[:2]} {phase.label}" if phase else "The gate is open")


def _verdict(request: ev.RequestOpened | None, settled: ev.RequestSettled) -> Text:
    by = "" if settled.by in {"human", "augury"} else f" by {settled.by}"
    title = one_line(request.title, 100) if request else "the request"
    reason = settled.text and f" ({settled.text})"
    return _aside(f"{labels.outcome(request, settled).capitalize()}{by}: {title}{reason}", "bold")


def _ending(event: ev.TurnEnded) -> Text:
    well = event.reason in FINISHED
    parts = [_heading(f"Ended: {event.reason}", "bold green" if well else "bold yellow")]
    if event.reason == ev.Reason.COMPLETED and event.text:
        parts.append(indented(Text(inert(event.text))))
    if event.detail:
        parts.append(indented(Text(inert(event.detail), "dim" if well else "yellow")))
    return Text("\n").join(parts)


def _heading(title: str, style: str = "bold") -> Text:
    return Text(f"\n── {title} ──", style)


def _aside(text: str, style: str = "dim", mark: str = "·") -> Text:
    return Text(f"  {mark} {one_line(text, 300)}", style)
