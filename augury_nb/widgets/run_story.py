"""What there is to show of one run: a fold over its events, and its HTML and text."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from augury_core.events import (
    Event,
    Notice,
    Replied,
    ReplyRefused,
    RequestOpened,
    RequestSettled,
    RunEnded,
    RunStarted,
    StepStarted,
    TextStreamed,
    ToolFinished,
    ToolStarted,
    Usage,
    Verified,
)
from augury_nb.widgets import markup
from augury_nb.widgets.request_card import settled_html

State = Literal["running", "done", "failed", "stopped"]

_TAGS = re.compile(r"<augment-agent-type>\w*|</?augment-agent-\w+>|<[\w/-]{0,30}$")
_TEXT_RESULT = re.compile(r'\{\s*"result"\s*:\s*("(?:[^"\\]|\\[^u]|\\u\w{4})*)')


@dataclass
class RunStory:
    model: str
    why: str
    conversation: str = ""
    notes: Sequence[str] = ()
    """What was filled into the prompt."""
    warnings: list[str] = field(default_factory=list)
    state: State = "running"
    replayed: bool = False
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    explanation: str = ""
    notice: Notice | None = None
    _steps: dict[object, tuple[str, str]] = field(default_factory=dict)
    """Each as HTML and as a line of text, under a key by which a later event can replace it."""
    _calls: dict[object, ToolStarted] = field(default_factory=dict)
    """Those that have no result yet."""
    _requests: dict[str, RequestOpened] = field(default_factory=dict)
    _text: str = ""
    _thought: str = ""

    def apply(self, event: Event) -> None:
        match event:
            case RunStarted():
                self.model, self.why, self.replayed = event.model, event.why, event.replayed
            case Notice(warning=True):
                self.warnings.append(event.text)
            case Notice():
                self.notice = event
            case StepStarted() | TextStreamed(restart=True):
                self._text = self._thought = ""
            case TextStreamed(thought=True):
                self._thought, self.notice = self._thought[-400:] + event.text, None
            case TextStreamed():
                self._text, self.notice = self._text + event.text, None
            case Replied():
                self._replied(event)
            case ToolStarted():
                self._calls[event.step, event.call_id] = event
                self._call(event, None)
            case ToolFinished() if started := self._calls.pop((event.step, event.call_id), None):
                self._call(started, event)
            case RequestOpened():
                self._requests[event.id] = event
            case RequestSettled() if opened := self._requests.pop(event.id, None):
                self._steps[event.id] = settled_html(opened, event), ""
            case ReplyRefused():
                body = markup.code(markup.clipped(self._text, 4000)) + markup.code(event.problem)
                self._fold(event, "Reply did not fit", "warn", event.problem, body)
                self._text = ""
            case Verified():
                verdict = "Criteria met" if event.passed else "Criteria not met"
                issues = "\n".join(event.issues) or f"Round {event.round}"
                self._fold(event, verdict, "good" if event.passed else "warn", issues, markup.code(issues))
                self._text = ""
            case RunEnded():
                self.explanation = event.explanation or ""

    def _replied(self, event: Replied) -> None:
        self.usage += event.usage
        self._text, self._thought, self.notice = event.text, "", None
        if event.thought:
            summary = f"Thought {markup.muted(markup.line(event.thought))}"
            self._steps[event.seq, "thought"] = markup.folded(summary, markup.markdown(event.thought)), ""
        if event.tool_calls:
            self._steps[event.seq, "said"] = self.reply_html(), ""
            self._text = ""

    def _call(self, started: ToolStarted, finished: ToolFinished | None) -> None:
        arguments = markup.line(", ".join(f"{name}={value!r}" for name, value in started.arguments.items()))
        status = "" if not finished or finished.status == "completed" else f": {finished.status}"
        text = f"Called {markup.line(started.name)}({arguments}){status}"
        self._steps[started.seq] = markup.tool_call(started, finished), text

    def _fold(self, event: Event, title: str, tone: str, gist: str, body_html: str) -> None:
        summary = f"{markup.badge(title, tone)} {markup.muted(markup.line('; '.join(gist.splitlines())))}"
        self._steps[event.seq] = markup.folded(summary, body_html), f"{title}."

    def head_html(self, *, waiting: bool = False) -> str:
        """The model and why, then the state, the time and the tokens."""
        state = "waiting for you" if waiting else self.state
        tone = {"running": "info", "failed": "bad"}.get(state, "warn")
        badge = "" if state == "done" else markup.badge(state, tone)
        how = markup.badge("replayed", "info") if self.replayed else markup.muted(self.why)
        digits = 0 if self.state == "running" else 1 if self.seconds >= 0.1 else 2
        seconds = f"{self.seconds:.{digits}f} s"
        figures = markup.muted(
            " · ".join(filter(None, [self.conversation, seconds, markup.tokens(self.usage)]))
        )
        return (
            f'<div class="aug-run-head"><span><b>{markup.text(self.model)}</b> {how}</span> '
            f"<span>{badge} {figures}</span></div>"
        )

    def steps_html(self) -> str:
        """What was filled in, the warnings, and a folded line for each thing that happened."""
        notes = [note.partition("}: ") for note in self.notes]
        filled = " · ".join(
            f"<code>{markup.text(name + '}')}</code> {markup.text(n)}" for name, _, n in notes
        )
        parts = [f'<div class="aug-muted">Filled in {filled}</div>'] if filled else []
        parts += (markup.notice(Notice(text=text, warning=True)) for text in self.warnings)
        # A call that waits for approval is not running, and its card shows it.
        held = {call.seq for call in self._calls.values()} if self._requests else set()
        return "".join([*parts, *(html for key, (html, _) in self._steps.items() if key not in held)])

    def reply_html(self) -> str:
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
        return markup.notice(self.notice) if self.notice and self.state == "running" else ""

    def text(self) -> str:
        """Without times and token counts, so that the same run gives the same text."""
        how = "replayed" if self.replayed else self.why
        state = "" if self.state in ("running", "done") else f": {self.state}"
        lines = [f"{self.model} ({how}){state}" if how else self.model + state]
        lines += (f"Filled in {note}" for note in self.notes)
        lines += (f"Warning: {text}" for text in self.warnings)
        return "\n".join([*lines, *(text for _, text in self._steps.values() if text)])
