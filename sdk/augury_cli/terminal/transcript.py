"""Items as lines of the transcript, and requests as cards."""

import time
from collections.abc import Iterable, Iterator
from functools import cached_property

from rich.text import Text

from augury_cli.console import indented, inert
from augury_core import events as ev
from augury_core.runtime.text import one_line
from augury_core.transcript import labels
from augury_core.transcript.items import HUMAN, Ask, Call, Item, ItemFold, Message, Note

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


class Transcript:
    """Draws the items of ``fold``, in order."""

    def __init__(self, *, cards: bool) -> None:
        """Without ``cards``, the caller draws each request, when it is that one's turn to be answered."""
        self.fold, self._cards = ItemFold(), cards

    @cached_property
    def _scripted(self) -> set[str]:
        from augury_core.team.file.load import from_mapping  # `augury ask` needs only the cards.

        team = self.fold.session and from_mapping(self.fold.session.team, lenient=True)
        return {agent.id for agent in team.config.agents if agent.scripted} if team else set()

    def lines(self, events: Iterable[ev.Event]) -> Iterator[Text]:
        return filter(None, (self.draw(item) for event in events for item in self.fold.apply(event)))

    def draw(self, item: Item) -> Text | None:
        """``None`` for an item that the reader has no need of."""
        match item:
            case Message(was_reply=False, draft=False):
                return self._said(item)
            case Call(went_wrong=True):
                return _aside(f"{item.agent}: {item.name} {item.status}. {item.text}", "yellow", "✗")
            case Call(shown=True, status="running"):
                about = f" {one_line(item.name)} {one_line(' '.join(item.spelled().values()), 100)}"
                return Text.assemble("  ▸ ", self._name(item.agent), (about, "dim"))
            case Ask(settled=ev.RequestSettled() as settled):
                return _verdict(item.opened, settled)
            case Ask() if self._cards:
                return card(item.opened, answerable=False)
            case Note(kind="phase", phase=phase) if phase is not ev.Phase.COMPLETED:
                return _heading(item.text if phase else "The gate is open")
            case Note(kind="ending"):
                return _ending(item, self.fold.usage)
            case Note(kind="failure"):
                return indented(Text(inert(f"✗ {item.text}"), "red"))
            case Note(kind="count"):
                return Text.assemble((item.text, "bold"), "\n", indented(Text(inert(item.detail))))
            case Note(kind="misfit"):
                return _aside(f"{item.agent}: {item.detail}", "yellow", "✗")
            case Note(kind="revocation"):
                return _aside(f"{item.text}: {item.detail}")
            case Note(kind="compaction" | "aside" | "notice"):
                return _aside(item.text)
        return None

    def _name(self, agent: str) -> Text:
        return Text(
            one_line("you" if agent == HUMAN else agent), f"bold {labels.colour(agent, self.fold.agents)}"
        )

    def _said(self, message: Message) -> Text:
        where = f"#{message.thread}" + "".join(f" @{name}" for name in message.to)
        where = {"task": "task", "reply": "cut short" * message.cut}.get(message.kind, where)
        clock = time.strftime("%H:%M:%S", time.localtime(message.time))
        about = filter(None, ["(scripted)" * (message.agent in self._scripted), one_line(where), clock])
        head = Text.assemble(self._name(message.agent), ("  " + "  ".join(about), "dim"))
        return Text.assemble(head, "\n", indented(Text(inert(message.text).strip("\n"))))


def _verdict(request: ev.RequestOpened, settled: ev.RequestSettled) -> Text:
    by = "" if settled.by in {"human", "augury"} else f" by {settled.by}"
    said = settled.text or labels.edit(settled)
    outcome, reason = labels.outcome(request, settled).capitalize(), said and f" ({said})"
    return _aside(f"{outcome}{by}: {one_line(request.title, 100)}{reason}", "bold")


def _ending(ending: Note, usage: ev.Usage) -> Text:
    well = ending.reason in ev.FINISHED
    parts = [_heading(f"Ended: {ending.reason}", "bold green" if well else "bold yellow")]
    if ending.reason == ev.Reason.COMPLETED and ending.text:
        parts.append(indented(Text(inert(ending.text))))
    if ending.detail:
        parts.append(indented(Text(inert(ending.detail), "dim" if well and not ending.tone else "yellow")))
    if labels.cost(usage):
        parts.append(indented(Text(labels.spent(usage), "dim")))
    return Text("\n").join(parts)


def _heading(title: str, style: str = "bold") -> Text:
    return Text(f"\n── {title} ──", style)


def _aside(text: str, style: str = "dim", mark: str = "·") -> Text:
    return Text(f"  {mark} {one_line(text, 300)}", style)


def card(request: ev.RequestOpened, *, answerable: bool) -> Text:
    """It shows all of what will happen, however long that is."""
    where = labels.confinement(request)
    lines = [Text.assemble((inert(request.title), "bold"), (where and f"  [{inert(where)}]", "dim"))]
    if request.detail:
        styles = _DIFF_STYLES if labels.is_diff(request) else {}
        for line in inert(request.detail).rstrip("\n").split("\n"):
            lines.append(Text(line, styles.get(line[:1], "")))
    lines += [Text(inert(line)) for line in labels.option_lines(request)]
    return Text.assemble(
        (f"┌ {one_line(labels.heading(request))}\n", "bold yellow"),
        indented(Text("\n").join(lines), Text("│ ", "yellow")),
        (f"\n└ {how_to_answer(request) if answerable else ''}".rstrip(), "yellow"),
    )


def how_to_answer(request: ev.RequestOpened) -> str:
    if request.kind == "question":
        return f"Type {'a number or ' * bool(labels.shortcuts(request))}your answer, or /skip"
    no = labels.no(request)
    always = "   3 always allow this exact call" * (request.kind == "tool")
    return f"1 approve   2 {no}{always}   or: {no} REASON"
