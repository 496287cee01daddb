"""The scrolling list of a session's entries. A new entry costs the same however many came before it.

The browser keeps a reader's place only while the elements in view stay. A box draws all its children anew
when any but the last is taken out, so entries are only ever added at the end, and an old page is emptied.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from typing import Any

from augury_core import events as ev
from augury_core.step.sent import InputFold, StepInput
from augury_core.team.rules import signals
from augury_core.transcript.items import HUMAN, Ask, Call, Item, ItemFold, ItemT, Message, Note, Step, Thought
from augury_nb.kernel.tools import RUN_PYTHON
from augury_nb.widgets import markup
from augury_nb.widgets.request_card import request_html, settled_html
from augury_nb.widgets.widget_factory import WidgetFactory, set_visible

PAGE = 50
MOUNTED_PAGES = 4
_MAX_EMPTIED_PAGES = 100
_LIVE_CHARS = 3000
_SIGNAL_TONES = {"APPROVE": "good", "REJECT": "bad", "PROPOSE": "info", "FINAL": "info"}


class SessionEntries:
    def __init__(self, agents: tuple[str, ...]) -> None:
        self.items: list[Item] = []
        self.progress: Note | None = None
        """A download under way."""
        self.heard: Counter[str] = Counter()
        """How much the agents have said in each thread."""
        self.replayed_python = self._in_replay = False
        self.revision = 0
        """Goes up when one of ``items`` changes."""
        self.fold, self._agents, self._seq = ItemFold(), agents, 0
        self._html: dict[Item, str] = {}
        """Made when an item is first shown, which for most of a long session is never."""
        self._input_fold = InputFold()
        self._inputs: dict[int, StepInput] = {}

    def colour(self, name: str) -> str:
        return markup.colour_class(self._agents.index(name) if name in self._agents else None)

    def extend(self, events: Iterable[ev.Event]) -> None:
        for event in events:
            if event.stored and event.seq <= self._seq:
                continue  # Another process wrote it, and it was both read and published.
            self._seq = event.seq or self._seq
            if given := self._input_fold.apply(event):
                self._inputs[event.seq] = given
            for item in self.fold.apply(event):
                self._take(item)

    def _take(self, item: Item) -> None:
        match item:
            case Note(progress=float() | int() as progress):
                self.progress = item if progress < 1 else None
                return
            case Note(kind="ending"):
                self.progress = None
            case Step():
                self._in_replay = item.replayed
            case Call(status="completed") if item.name == RUN_PYTHON:
                self.replayed_python |= self._in_replay
            case Message(thread=str(thread)):
                self.heard[thread] += item.agent != HUMAN
        if item in self._html:
            self.revision += 1
        elif _is_listed(item):
            self.items.append(item)
        else:
            return
        self._html[item] = ""

    def html(self, item: Item) -> str:
        self._html[item] = self._html[item] or self._draw(item)
        return self._html[item]

    def arriving_html(self) -> str:
        """The end of each reply that a model is writing now."""
        steps = [step for step in self.fold.open_steps.values() if step.text or step.thought]
        return "".join(
            self._said(step.agent, markup.muted("writing…" if step.text else "thinking…"), _tail(step))
            for step in steps[:8]
        )

    def _draw(self, item: Item) -> str:
        match item:
            case Message():
                return self._message(item)
            case Thought():
                return self._aside(item, markup.folded(markup.muted("thought"), markup.markdown(item.text)))
            case Step():
                given = self._inputs[item.seq]
                sent = given.request(markup.SHOWN_MESSAGES)
                return self._aside(item, markup.step(item, sent, given.length, "session"))
            case Call():
                return self._aside(item, markup.call(item))
            case Ask(settled=ev.RequestSettled() as settled):
                return settled_html(item.opened, settled, self.colour(item.agent))
            case Note(kind="phase" | "ending"):
                label = reason_label(item.reason) if item.reason else item.text
                return f'<div class="aug-divider"><small><i>{label.capitalize()}</i></small></div>'
            case Note(kind="failure"):
                return markup.problem(item.text)
            case Note(kind="count"):
                lines = "\n".join(markup.clipped(line, 300) for line in item.detail.splitlines())
                return (
                    f'<div class="aug-message">{markup.badge(item.text, item.tone)}{markup.code(lines)}</div>'
                )
            case Note(kind="notice"):
                return markup.note(item)
            case Note(kind="compaction"):
                summary = markup.muted("had its earlier conversation summarised")
                return self._aside(item, markup.folded(summary, markup.markdown(item.detail)))
        return self._aside(item, markup.finding(item)) if isinstance(item, Note) else ""

    def _name(self, name: str) -> str:
        return markup.name("you" if name == HUMAN else name, self.colour(name))

    def _aside(self, item: Item, html: str) -> str:
        return f'<div class="aug-aside">{self._name(item.agent)} {html}</div>'

    def _said(self, author: str, meta_html: str, body_html: str) -> str:
        head = f'<div class="aug-byline">{self._name(author)}{markup.DOT}{meta_html}</div>'
        return f'<div class="aug-message {self.colour(author)}">{head}{body_html}</div>'

    def _message(self, message: Message) -> str:
        to = ", ".join("you" if name == HUMAN else name for name in message.to)
        place = "task" if message.kind == "task" else "" if message.thread == HUMAN else message.thread
        clock = time.strftime("%H:%M:%S", time.localtime(message.time))
        meta = [markup.muted(word) for word in (place, to and f"→ {markup.line(to)}", clock) if word]
        meta += [markup.badge("cut short", "warn")] * message.cut
        signal = signals.parse(message.text) if message.signal else None
        if message.signal:
            meta.append(markup.badge(message.signal, _SIGNAL_TONES.get(message.signal, "")))
        body = signal.body if signal else message.text
        first = message.answer or body
        html = first and markup.draft(markup.clipped(first), exact=self.fold.holds_value(message))
        if reasons := body.removeprefix(first).lstrip("\n"):
            html += markup.draft(reasons)
        return self._said(message.agent, markup.DOT.join(meta), html)


def _is_listed(item: Item) -> bool:
    match item:
        case Call():
            return item.shown
        case Ask():
            return item.settled is not None  # Until then it has a card.
        case Note(kind="aside") | Note(kind="phase", phase=ev.Phase.COMPLETED) | Note(reason=ev.Reason.IDLE):
            return False
    return not isinstance(item, Step) or item.end is not None


def reason_label(reason: ev.Reason) -> str:
    labels = {"max_steps": "out of steps", "budget": "out of budget", "needs_human": "needs a human"}
    return labels.get(reason.value, reason.value)


def _tail(step: Step) -> str:
    if step.text:
        return markup.markdown(step.text[-_LIVE_CHARS:])
    return f"<div>{markup.muted(step.thought[-300:])}</div>"


class _FeedPage:
    """Up to ``PAGE`` entries. Those that came in one frame share a widget."""

    def __init__(
        self, box: Any, factory: WidgetFactory, start: int, html: Callable[[list[Item]], str]
    ) -> None:
        self.start = self.end = start
        self._box, self._factory, self._html = box, factory, html
        self._chunks: list[tuple[Any, list[Item]]] = []

    def add(self, entries: list[Item]) -> None:
        self._chunks.append((self._factory.html(value=self._html(entries)), entries))
        self._box.children = (*self._box.children, self._chunks[-1][0])
        self.end += len(entries)

    def refresh(self) -> None:
        for widget, entries in self._chunks:
            widget.value = self._html(entries)

    def empty(self) -> None:
        self._box.children = ()
        self._factory.close()


class Feed:
    def __init__(
        self, factory: WidgetFactory, entries: SessionEntries, changed: Callable[[], object]
    ) -> None:
        self._entries, self._changed = entries, changed
        self._filter: tuple[str | None, str, bool] = (None, "", False)
        self._matches: list[Item] = []
        self._looked_at = self._revision = self._asked_for = 0
        self._pages: deque[_FeedPage] = deque()
        self._boxes = WidgetFactory(factory.on_error)
        self._button = factory.button("Show earlier", self._show_earlier, "aug-earlier")
        self._earlier, self._list = factory.html(), factory.box("aug-column")
        self._foot = factory.html("aug-arriving")
        entries = factory.box("aug-entries aug-column", self._button, self._earlier, self._list, self._foot)
        self.widget = factory.box("aug-feed aug-grow", entries)
        factory.on_close.append(self._clear)

    def draw(self, thread: str | None, search: str, steps: bool = False) -> None:
        """Show one thread, or with ``None`` everything, narrowed to what holds the text ``search``."""
        self._select(thread, search.strip(), steps)
        if self._revision != self._entries.revision:
            self._revision = self._entries.revision
            for page in self._pages:
                page.refresh()
        self._mount_new_entries()
        first = self._pages[0].start if self._pages else 0
        self._earlier.value = self._html(self._matches[max(0, first - self._asked_for) : first])
        set_visible(self._button, first > self._asked_for)
        self._foot.value = self._foot_html(thread, search.strip())

    def _select(self, thread: str | None, search: str, steps: bool) -> None:
        items = self._entries.items
        changed = (thread or search) and self._revision != self._entries.revision
        if (thread, search, steps) != self._filter or (
            changed and _matching(items[: self._looked_at], thread, search, steps) != self._matches
        ):
            self._filter, self._matches = (thread, search, steps), []
            self._looked_at = self._asked_for = 0
            self._clear()
        self._matches += _matching(items[self._looked_at :], thread, search, steps)
        self._looked_at = len(items)

    def _mount_new_entries(self) -> None:
        total = len(self._matches)
        first = max(0, (total - 1) // PAGE - MOUNTED_PAGES + 1) * PAGE
        if len(self._list.children) > _MAX_EMPTIED_PAGES:
            self._clear()
        while self._pages and self._pages[0].start < first:
            self._pages.popleft().empty()
        while (done := self._pages[-1].end if self._pages else first) < total:
            if done % PAGE == 0:
                box = self._boxes.box("aug-column")
                self._list.children = (*self._list.children, box)
                self._pages.append(_FeedPage(box, WidgetFactory(self._boxes.on_error), done, self._html))
            self._pages[-1].add(self._matches[done : self._pages[-1].start + PAGE])

    def _clear(self) -> None:
        self._list.children = ()
        while self._pages:
            self._pages.pop().empty()
        self._boxes.close()

    def _foot_html(self, thread: str | None, search: str) -> str:
        asked = ""
        if search:
            # An open request is no entry yet, since it has a card.
            asks = _matching(self._entries.fold.open_asks.values(), thread, search)
            asked = "".join(request_html(ask.opened, self._entries.colour(ask.agent)) for ask in asks[:PAGE])
            found = len(self._matches) + len(asks)
            note = f"{found or 'No'} {'match' if found == 1 else 'matches'} for “{markup.line(search)}”"
        elif thread is None and (arriving := self._entries.arriving_html()):
            return arriving
        else:
            note = "" if self._matches else "No messages yet"
        return note and f'{asked}<div class="aug-note">{markup.muted(note)}</div>'

    def _show_earlier(self) -> None:
        self._asked_for += MOUNTED_PAGES * PAGE
        self._changed()

    def _html(self, entries: list[Item]) -> str:
        return "".join(map(self._entries.html, entries))


def _matching(items: Iterable[ItemT], thread: str | None, search: str, steps: bool = False) -> list[ItemT]:
    search = search.casefold()
    return [
        item
        for item in items
        if (thread is None or (isinstance(item, Message) and item.thread == thread))
        and (steps or not isinstance(item, Step))
        and (not search or any(search in words.casefold() for words in item.words()))
    ]
