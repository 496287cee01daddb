"""A session's events as the entries that a person reads, and the replies that are still arriving."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from augury_core import events as ev
from augury_core.team import signals
from augury_nb.widgets import markup, theme
from augury_nb.widgets.request_card import settled_html

_LIVE_CHARS = 3000
_SIGNAL_TONES = {"APPROVE": "good", "REJECT": "bad", "PROPOSE": "info", "FINAL": "info"}
# When one of these works, its effect is on the screen already.
_SEEN_BY_EFFECT = ("send_message", "ask_user")


@dataclass(slots=True)
class Entry:
    """Its HTML is made when it is first shown, which for most of a long session is never."""

    render: Callable[[], str]
    words: tuple[str, ...] = ()
    """What a search looks through."""
    thread: str | None = None
    _html: str | None = None

    @property
    def html(self) -> str:
        if self._html is None:
            self._html = self.render()
        return self._html

    def replace(self, render: Callable[[], str], *words: str) -> None:
        self.render, self.words, self._html = render, (*self.words, *words), None


@dataclass
class _Arriving:
    agent: str
    text: str = ""
    thought: str = ""


@dataclass
class Timeline:
    agents: tuple[str, ...]
    entries: list[Entry] = field(default_factory=list)
    progress: ev.Notice | None = None
    """A download under way."""
    heard: Counter[str] = field(default_factory=Counter)
    """How much the agents have said in each thread."""
    revision: int = 0
    """Goes up when an entry changes."""
    seq: int = 0
    _free_form: bool = True
    _arriving: dict[int, _Arriving] = field(default_factory=dict)
    _calls: dict[tuple[int, str], tuple[ev.ToolStarted, Entry | None]] = field(default_factory=dict)
    _requests: dict[str, ev.RequestOpened] = field(default_factory=dict)

    def colour(self, name: str) -> str:
        return theme.colour_class(self.agents.index(name) if name in self.agents else None)

    def extend(self, events: Iterable[ev.Event]) -> None:
        for event in events:
            if event.stored and event.seq <= self.seq:
                continue  # Another process wrote it, and it was both read and published.
            self.seq = event.seq or self.seq
            if not isinstance(event, ev.AgentEvent):
                self._apply_to_team(event)
            elif not event.run:  # A run inside a team is a summary for compaction, and not for reading.
                self._apply_to_agent(event)

    def arriving_html(self) -> str:
        """The end of each reply that a model is writing now."""
        return "".join(
            self._said(reply.agent, markup.muted("writing…" if reply.text else "thinking…"), _tail(reply))
            for reply in list(self._arriving.values())[:8]
        )

    def _add(self, html: Callable[[], str], *words: str, thread: str | None = None) -> Entry:
        self.entries.append(Entry(html, words, thread))
        return self.entries[-1]

    def _apply_to_team(self, event: ev.Event) -> None:
        if isinstance(event, ev.PhaseChanged):
            self._free_form = event.phase is None
        match event:
            case ev.MessageSent():
                self._add(partial(self._message, event), event.author, event.content, thread=event.thread)
                self.heard[event.thread] += event.author != "human"
            case ev.TurnStarted(task=task) if task and not self.entries:
                self._add(lambda: self._said("human", _meta(event, "task"), markup.markdown(task)), task)
            case ev.PhaseChanged(phase=phase) if phase is not ev.Phase.COMPLETED:
                self._add(partial(_divider, phase.label if phase else "Gate open"))
            case ev.TurnEnded(reason=reason):
                self._arriving.clear()
                self.progress = None
                if reason is not ev.Reason.IDLE:
                    self._add(partial(_divider, reason_label(reason)))
            case ev.Notice(progress=None):
                self._add(partial(markup.notice, event), event.text)
            case ev.Notice(progress=float() | int() as progress):
                self.progress = event if progress < 1 else None

    def _apply_to_agent(self, event: ev.AgentEvent) -> None:
        match event:
            case ev.TextStreamed(restart=True) | ev.StepFailed():
                self._arriving.pop(event.step, None)
            case ev.TextStreamed():
                reply = self._arriving.setdefault(event.step, _Arriving(event.agent))
                if event.thought:
                    reply.thought = (reply.thought + event.text)[-_LIVE_CHARS:]
                else:
                    reply.text = (reply.text + event.text)[-_LIVE_CHARS:]
            case ev.Replied():
                self._arriving.pop(event.step, None)
                if self._free_form and event.text.strip() and not event.tool_calls:
                    # Its answer to the person.
                    self._add(partial(self._reply, event), event.agent, event.text, thread="human")
                    self.heard["human"] += 1
                elif event.text.strip() or event.thought.strip():
                    self._add(partial(self._reply, event), event.agent, event.text)
            case ev.ToolStarted():
                entry = None if event.name in _SEEN_BY_EFFECT else self._add_call(event, None)
                self._calls[event.step, event.call_id] = event, entry
            case ev.ToolFinished() if call := self._calls.pop((event.step, event.call_id), None):
                started, entry = call
                if entry is not None:
                    entry.replace(partial(self._call, started, event), event.result)
                    self.revision += 1
                elif event.status != "completed":
                    self._add_call(started, event)
            case ev.RequestOpened():
                self._requests[event.id] = event
            case ev.RequestSettled() if opened := self._requests.pop(event.id, None):
                self._add(
                    partial(settled_html, opened, event, self.colour(opened.agent)),
                    opened.title,
                    opened.detail,
                    event.text,
                )
            case ev.AgentFailed():
                self._add(partial(markup.problem, f"{event.agent} failed: {event.error}"), event.error)
            case ev.Compacted():
                summary = (
                    f"{self._name(event.agent)} {markup.muted('had its earlier conversation summarised')}"
                )
                self._add(lambda: f'<div class="aug-aside">{_folded_text(summary, event.summary)}</div>')

    def _add_call(self, started: ev.ToolStarted, finished: ev.ToolFinished | None) -> Entry:
        arguments = (value for value in started.arguments.values() if isinstance(value, str))
        return self._add(partial(self._call, started, finished), started.agent, started.name, *arguments)

    def _name(self, name: str) -> str:
        return markup.name("you" if name == "human" else name, self.colour(name))

    def _said(self, author: str, meta_html: str, body_html: str) -> str:
        head = f'<div class="aug-byline">{self._name(author)}{markup.DOT}{meta_html}</div>'
        return f'<div class="aug-message {self.colour(author)}">{head}{body_html}</div>'

    def _message(self, message: ev.MessageSent) -> str:
        to = ", ".join("you" if name == "human" else name for name in message.mentions)
        places = ("" if message.thread == "human" else message.thread, to and f"→ {markup.line(to)}")
        meta = _meta(message, *places)
        if message.signal:
            meta += markup.DOT + markup.badge(message.signal, _SIGNAL_TONES.get(message.signal, ""))
        signal = signals.parse(message.content) if message.signal else None
        body = signal.body if signal else message.content
        return self._said(message.author, meta, markup.draft(body) if body else "")

    def _reply(self, reply: ev.Replied) -> str:
        thought = _folded_text(markup.muted("thought"), reply.thought) if reply.thought.strip() else ""
        if not reply.text.strip():
            return f'<div class="aug-aside">{self._name(reply.agent)} {thought}</div>'
        cut = " " + markup.badge("cut short", "warn") if reply.truncated else ""
        return self._said(reply.agent, _meta(reply) + cut, thought + markup.draft(reply.text))

    def _call(self, started: ev.ToolStarted, finished: ev.ToolFinished | None) -> str:
        return (
            f'<div class="aug-aside">{self._name(started.agent)} {markup.tool_call(started, finished)}</div>'
        )


def reason_label(reason: ev.Reason) -> str:
    labels = {"max_steps": "out of steps", "budget": "out of budget", "needs_human": "needs a human"}
    return labels.get(reason.value, reason.value)


def _meta(event: ev.Event, *places: str) -> str:
    clock = time.strftime("%H:%M:%S", time.localtime(event.time))
    return markup.DOT.join(markup.muted(word) for word in (*places, clock) if word)


def _divider(label: str) -> str:
    return f'<div class="aug-divider"><small><i>{markup.text(label.capitalize())}</i></small></div>'


def _folded_text(summary_html: str, text: str) -> str:
    return markup.folded(summary_html, markup.markdown(text))


def _tail(reply: _Arriving) -> str:
    if reply.text:
        return markup.markdown(reply.text)
    return f"<div>{markup.muted(reply.thought[-300:])}</div>"
