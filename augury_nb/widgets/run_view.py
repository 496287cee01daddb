"""The view of one ``Auggie.run()``."""

import json
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from augury_core import Auggie
from augury_core.errors import RunStoppedError, ValidationError
from augury_core.events import Event, RequestSettled, RunStarted
from augury_core.step.sent import sent_request
from augury_core.transcript.items import Ask, Call, Item, ItemFold, Message, Note, Run, Step, Thought
from augury_core.transcript.safe_html import escaped
from augury_nb.kernel import shell
from augury_nb.kernel.tools import NOT_RUN, RUN_PYTHON
from augury_nb.widgets import markup
from augury_nb.widgets.live_view import LiveView
from augury_nb.widgets.request_card import RequestCards, settled_html
from augury_nb.widgets.value import value_html, value_text
from augury_nb.widgets.widget_factory import set_visible

State = Literal["running", "done", "failed", "stopped"]

_IN_NEW_CELL = "This is in a new cell below, and has not been run."
_TAGS = re.compile(r"<augment-agent-type>\w*|</?augment-agent-\w+>|<[\w/-]{0,30}$")
_TEXT_RESULT = re.compile(r'\{\s*"result"\s*:\s*("(?:[^"\\]|\\[^u]|\\u\w{4})*)')


@dataclass(frozen=True)
class PlannedRun:
    """A run that is about to be made."""

    agent: Auggie
    notes: Sequence[str] = ()
    """What was filled into the prompt."""
    warnings: Sequence[str] = ()
    conversation: str = ""
    """Its place in a conversation, in words."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """For ``agent.run``."""

    @property
    def is_untyped(self) -> bool:
        return self.arguments.get("return_type") is None

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Enter it around the run. One that fails leaves nothing in its conversation."""
        session = self.arguments.get("session")
        before = self.agent.runs(session) if session else 0
        try:
            yield
        except BaseException:
            if session:
                with suppress(ValidationError):  # Another run has the conversation now.
                    self.agent.rewind(session, before)
            raise


class RunViewModel:
    """An agent's next run: its items as HTML and as text. ``catch_up`` takes in what has happened since."""

    def __init__(self, plan: PlannedRun) -> None:
        self.plan, self.warnings, self.fold = plan, list(plan.warnings), ItemFold()
        choice = plan.agent.choice
        self.model, self.why = choice.model, choice.why
        self._commands = "" if (how := plan.agent.confinement) == "none" else f"commands {how}"
        self.state: State = "running"
        self.shown: tuple[Any, ...] = ()
        """The value, once there is one that nothing else is going to display."""
        self.code = ""
        """What went into a new cell."""
        self.hint = self._explanation = self._text = self._thought = ""
        self._id: str | None = None
        self._events: deque[Event] = deque()
        self._began, self._ended = time.monotonic(), 0.0
        self._lines: dict[Item, tuple[str, str]] = {}
        """What happened on the way to the value, each as HTML and as a line of text."""
        self._notice: Note | None = None
        self._read_after = 0
        """Where in the log this run's conversation begins, at the latest."""

    @contextmanager
    def following(self, changed: Callable[[], object]) -> Iterator[None]:
        """Enter it around the run. ``changed`` is called after each event."""

        def follow(event: Event) -> None:
            if self._id is None and isinstance(event, RunStarted) and event.row is None:
                self._id = event.run
            if getattr(event, "run", "") in (self._id, ""):
                self._events.append(event)
                changed()

        state: State = "stopped"
        unfollow = self.plan.agent.log.follow(follow)
        try:
            # In a terminal, nothing is drawn before the end, so the agent tells of a download itself.
            with self.plan.agent.viewed() if shell.kernel() else nullcontext():
                yield
            state = "done"
        except Exception as error:
            state = "stopped" if isinstance(error, RunStoppedError) else "failed"
            raise
        finally:
            unfollow()
            self.state, self._ended = state, time.monotonic()

    def catch_up(self) -> None:
        while self._events:
            for item in self.fold.apply(self._events.popleft()):
                self._take(item)

    def _take(self, item: Item) -> None:
        if isinstance(item, Step) and item.end is not None:
            sent = sent_request(self.plan.agent.log.read(self._read_after), item.seq)
            self._lines[item] = markup.step(item, sent, len(sent.messages), "agent"), ""
        match item:
            case Run():
                self._read_after = 0 if item.started.session else item.seq - 1
                self.model, self.why = item.started.model, item.started.why
                thoughts = (each.text for each in self._lines if isinstance(each, Thought))
                self._explanation = "" if item.text in thoughts else item.text
            case Note(kind="aside"):
                self._lines[item] = f"<div>{markup.muted(item.text)}</div>", f"{item.text}."
            case Note(kind="notice", tone="warn"):
                self.warnings.append(item.text)
            case Note(kind="notice"):
                self._notice = item
            case Step(error=None):
                self._text, self._thought = item.text, item.thought
                self._notice = None if item.text or item.thought or item.end is not None else self._notice
            case Thought():
                summary = f"Thought {markup.muted(markup.line(item.text))}"
                self._lines[item] = markup.folded(summary, markup.markdown(item.text)), ""
            case Message(kind="reply"):
                self._text = item.text
                if not item.final:
                    self._lines[item], self._text = (self._reply_html(), ""), ""
            case Call(shown=True):
                ran_python = (item.name, item.status) == (RUN_PYTHON, "completed")
                if ran_python and self.fold.replayed and NOT_RUN not in self.warnings:
                    self.warnings.append(NOT_RUN)
                given = markup.line(", ".join(f"{name}={value!r}" for name, value in item.arguments.items()))
                status = f": {item.status}" * item.went_wrong
                self._lines[item] = markup.call(item), f"Called {markup.line(item.name)}({given}){status}"
            case Ask(settled=RequestSettled() as settled):
                self._lines[item] = settled_html(item.opened, settled), ""
            case Note(kind="misfit" | "verdict"):
                reply = markup.code(markup.clipped(self._text, 4000)) if item.kind == "misfit" else ""
                self._lines[item], self._text = (markup.finding(item, reply), f"{item.text}."), ""

    def head_html(self, *, waiting: bool = False) -> str:
        """The model and why, then the state, the time and the tokens."""
        state = "waiting for you" if waiting else self.state
        tone = {"running": "info", "failed": "bad"}.get(state, "warn")
        badge = "" if state == "done" else markup.badge(state, tone)
        how = markup.badge("replayed", "info") if self.fold.replayed else markup.muted(self.why)
        seconds = (self._ended or time.monotonic()) - self._began
        digits = 0 if self.state == "running" else 1 if seconds >= 0.1 else 2
        facts = (
            self._commands,
            self.plan.conversation,
            f"{seconds:.{digits}f} s",
            markup.tokens(self.fold.usage),
        )
        figures = markup.muted(" · ".join(filter(None, facts)))
        return (
            f'<div class="aug-run-head"><span><b>{escaped(self.model)}</b> {how}</span> '
            f"<span>{badge} {figures}</span></div>"
        )

    def progress(self) -> str:
        seconds = time.monotonic() - self._began
        return self._notice.text if self._notice else f"{self.model} is at work: {seconds:.0f} s"

    def steps_html(self) -> str:
        """What was filled in, the warnings, and a folded line for each thing that happened."""
        notes = [note.partition("}: ") for note in self.plan.notes]
        filled = " · ".join(f"<code>{escaped(name + '}')}</code> {escaped(n)}" for name, _, n in notes)
        top = [f'<div class="aug-muted">Filled in {filled}</div>'] if filled else []
        top += (markup.notice(text, warning=True) for text in self.warnings)
        # A call that waits for approval is not running, and its card shows it.
        held = {
            i for i in self._lines if self.fold.open_asks and isinstance(i, Call) and i.status == "running"
        }
        return "".join([*top, *(html for key, (html, _) in self._lines.items() if key not in held)])

    def _reply_html(self) -> str:
        """The reply as far as it has come."""
        text = _TAGS.sub("", markup.clipped(self._text)).strip()
        if wrapped := _TEXT_RESULT.match(text):
            with suppress(ValueError):
                return markup.markdown(json.loads(wrapped[1] + '"', strict=False))
        if text.startswith(("{", '["', "[{")):
            return markup.code(text)
        if text:
            return markup.markdown(text)
        if self._thought and self.state == "running":
            return f"<div>Thinking {markup.muted(markup.line(self._thought[-100:]))}</div>"
        return markup.note(self._notice) if self._notice and self.state == "running" else ""

    def ending_html(self) -> str:
        """The reply so far, or at the end the explanation and the value."""
        if self.state != "done":
            return self._reply_html()
        explanation = markup.markdown(self._explanation) if self._explanation else ""
        code = markup.code(self.code) + markup.muted(_IN_NEW_CELL) if self.code else ""
        hint = f"<div>{markup.muted(self.hint)}</div>" if self.hint else ""
        values = "".join(value_html(value, prose=self.plan.is_untyped) for value in self.shown)
        return explanation + values + code + hint

    def html(self) -> str:
        self.catch_up()
        return f'<div class="aug-run">{self.head_html()}{self.steps_html()}{self.ending_html()}</div>'

    def text(self) -> str:
        """Without times and token counts, so that the same run gives the same text."""
        self.catch_up()
        how = "replayed" if self.fold.replayed else self.why
        state = "" if self.state in ("running", "done") else f": {self.state}"
        lines = [f"{self.model} ({how}){state}" if how else self.model + state]
        lines += (f"Filled in {note}" for note in self.plan.notes)
        lines += (f"Warning: {text}" for text in self.warnings)
        lines += (text for _, text in self._lines.values())
        return "\n".join(filter(None, [*lines, *map(value_text, self.shown), self.code, self.hint]))


class RunPanel:
    """The widgets of a run. Each part has its own, so that a fold stays open while the reply streams."""

    def __init__(self, view: LiveView, *buttons: Any) -> None:
        self._view, factory = view, view.factory
        self._head, self._steps, self._ending = factory.html("aug-grow"), factory.html(), factory.html()
        self._cards = RequestCards(view)
        top = factory.box("aug-run-top", self._head, *buttons)
        self.widget = factory.box("aug-run aug-column", top, self._steps, self._ending, self._cards.widget)

    def draw(self, run: RunViewModel | None) -> None:
        set_visible(self.widget, run is not None)
        if run is not None:
            run.catch_up()
            # All of the agent's, since a function may start a run of its own, and that has no view.
            pending = run.plan.agent.pending if run.state == "running" else []
            self._head.value = run.head_html(waiting=bool(pending))
            self._steps.value = run.steps_html()
            self._ending.value = run.ending_html()
            self._cards.draw(pending, run.plan.agent.standing_approvals)
            if run.state == "running":
                self._view.tick()


class RunView(LiveView):
    sheets = ("run",)

    def __init__(self, plan: PlannedRun) -> None:
        self.run = RunViewModel(plan)
        super().__init__(self.run)

    @contextmanager
    def showing(self) -> Iterator[RunViewModel]:
        """Enter it around the run. It leaves the static view, however the run ends."""
        self.show()
        try:
            with self.run.following(self.changed):
                yield self.run
        finally:
            self.finish()

    def build(self) -> Sequence[Any]:
        self._panel = RunPanel(self, self.factory.button("Stop", self.run.plan.agent.stop))
        return [self._panel.widget]

    def draw(self) -> None:
        self._panel.draw(self.run)

    def progress(self) -> str:
        return "" if self.run.plan.agent.pending else self.run.progress()

    def html(self) -> str:
        return self.run.html()

    def text(self) -> str:
        return self.run.text()
