"""The one fold from events to what a reader sees. Widgets, terminal, chat, pages and tables only draw it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from augury_core import events as ev
from augury_core.runtime.text import count
from augury_core.transcript import labels

HUMAN = "human"
NoteKind = Literal[
    "count", "phase", "ending", "failure", "compaction", "misfit", "verdict", "notice", "aside", "revocation"
]
_SHOWN_BY_EFFECT = ("send_message", "ask_user")


@dataclass(slots=True, kw_only=True, eq=False)
class Item:
    seq: int = 0
    time: float = 0
    agent: str = ""
    run: str = ""
    phase: ev.Phase | None = None
    start: float = 0
    """Seconds of work before it began. That clock stands still between turns and between runs."""
    end: float | None = None
    """The same when it was over, for what takes time."""
    text: str = ""

    def words(self) -> Iterable[str]:
        """What a search looks through."""
        return self.agent, self.text


@dataclass(slots=True, kw_only=True, eq=False)
class Message(Item):
    """Something that was said. ``agent`` is its author: an agent, ``human`` or ``augury``."""

    kind: Literal["message", "task", "prompt", "reply"] = "message"
    thread: str | None = None
    """``None`` for what is no part of the transcript: a team's task, and an agent's aside."""
    to: tuple[str, ...] = ()
    """Its only recipients. Empty where the whole thread gets it."""
    signal: str | None = None
    answer: str = ""
    """The answer with which it opens, where reasons may follow."""
    cut: bool = False
    """A token limit cut it short."""
    final: bool = False
    """A reply with no tool call."""
    was_reply: bool = False
    """It came as a reply, and then counted as a message."""
    draft: bool = False
    """A panellist's bare reply. If it fits, it becomes a message that has the reasons too."""


@dataclass(slots=True, kw_only=True, eq=False)
class Thought(Item):
    """A model's reasoning."""


@dataclass(slots=True, kw_only=True, eq=False)
class Run(Item):
    """One run of an ``Auggie``. Once it is over, ``text`` is the explanation of its value."""

    started: ev.RunStarted
    prompted: bool = False

    @property
    def thread(self) -> str:
        """A run is filed under its conversation, or else under its own id."""
        return self.started.session or self.run


@dataclass(slots=True, kw_only=True, eq=False)
class Step(Item):
    """One model call. While it runs, ``text`` and ``thought`` are what has arrived."""

    model: str = ""
    row: int | None = None
    thought: str = ""
    usage: ev.Usage = field(default_factory=ev.Usage)
    seconds: float | None = None
    error: str | None = None
    served_model: str | None = None
    retries: int | None = None
    replayed: bool = False


@dataclass(slots=True, kw_only=True, eq=False)
class Call(Item):
    """One tool call. ``text`` is its result."""

    step: int
    id: str
    name: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    status: str = "queued"
    seconds: float | None = None

    @property
    def went_wrong(self) -> bool:
        return self.status in ("failed", "refused", "denied", "unknown")

    @property
    def shown(self) -> bool:
        """False before it begins, and where it shows as a message or a question."""
        return self.went_wrong or not (
            self.status == "queued" or (self.name in _SHOWN_BY_EFFECT and not self.run)
        )

    def spelled(self) -> dict[str, str]:
        """Each argument as text."""
        return {
            name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
            for name, value in self.arguments.items()
        }

    def words(self) -> Iterable[str]:
        return self.agent, self.name, self.text, *self.spelled().values()


@dataclass(slots=True, kw_only=True, eq=False)
class Ask(Item):
    """A request to the human, and its answer once there is one."""

    opened: ev.RequestOpened
    settled: ev.RequestSettled | None = None

    def words(self) -> Iterable[str]:
        answer = self.settled.text if self.settled else ""
        return self.agent, self.opened.title, self.opened.detail, *self.opened.options, answer


@dataclass(slots=True, kw_only=True, eq=False)
class Note(Item):
    """What happened besides talk and calls: a line of ``text``, and the ``detail`` behind it."""

    kind: NoteKind
    detail: str = ""
    tone: Literal["", "good", "warn", "bad"] = ""
    reason: ev.Reason | None = None
    """Of an ending, whose ``text`` is the turn's last word."""
    progress: float | None = None

    def words(self) -> Iterable[str]:
        return self.text, self.detail


ItemT = TypeVar("ItemT", bound=Item)


class ItemFold:
    """Turns events into items, and keeps only the items that a later event can change.

    It may begin at any event. An item that is changed is the same object, and is returned again.
    An event of a kind that it does not know gives no item. ``is_panel`` is for a fold that begins after a
    session's first event, which would have told it.
    """

    def __init__(self, *, is_panel: bool = False) -> None:
        self.session: ev.SessionStarted | None = None
        self.agents: dict[str, None] = {}
        """In the team file's order, which decides their colours."""
        self.models: dict[str, None] = {}
        self.steps, self.usage, self.replayed = 0, ev.Usage(), False
        self.clock = 0.0
        self.pauses: list[float] = []
        """The readings of ``clock`` at which it stood still."""
        self.open_steps: dict[int, Step] = {}
        self.open_asks: dict[str, Ask] = {}
        self._calls: dict[tuple[str, int, str], Call] = {}
        self._last_replies: dict[str, tuple[int, Message]] = {}
        self._runs: dict[str, Run] = {}
        self._phase: ev.Phase | None = None
        self._in_turn, self._in_replay, self.is_panel = False, False, is_panel
        self._event = ev.Event()
        self._ticked = 0.0

    @property
    def is_typed(self) -> bool:
        """Whether the team's answer is a value, to be shown exactly, and not prose."""
        return bool(self.session and (self.session.result_schema or self.session.return_type))

    def holds_value(self, message: Message) -> bool:
        """Whether it is a typed answer, or opens with one. A free-form team gives that in a plain reply."""
        is_to_human = message.final and message.thread == HUMAN
        return self.is_typed and bool(message.answer or message.signal == "FINAL" or is_to_human)

    def all(self, events: Iterable[ev.Event]) -> list[Item]:
        """Each item of ``events`` once, as it finally stands, in the order of first appearance."""
        return list(dict.fromkeys(item for event in events for item in self.apply(event)))

    def apply(self, event: ev.Event) -> list[Item]:
        """The items that ``event`` adds or changes."""
        self._event = event
        if event.stored:
            if (self._in_turn or self._runs) and not isinstance(event, ev.TurnStarted):
                self.clock += max(0, event.time - self._ticked)
            elif self.clock and isinstance(event, ev.TurnStarted | ev.RunStarted):
                self.pauses.append(self.clock)
            self._ticked = event.time
        if not isinstance(event, ev.AgentEvent):
            return self._of_team(event)
        if event.agent:
            self.agents[event.agent] = None
        return self._of_step(event) or self._of_call(event) or self._of_run(event)

    def _new(self, cls: type[ItemT], **fields: Any) -> ItemT:
        event = self._event
        if isinstance(event, ev.AgentEvent):
            fields = {"agent": event.agent, "run": event.run, **fields}
        return cls(seq=event.seq, time=event.time, phase=self._phase, start=self.clock, **fields)

    def _note(self, kind: NoteKind, text: str, **fields: Any) -> list[Item]:
        return [self._new(Note, kind=kind, text=text, **fields)]

    def _of_team(self, event: ev.Event) -> list[Item]:
        match event:
            case ev.MessageSent():
                return [self._message(event)]
            case ev.SessionStarted():
                self.session = event
                if isinstance(rules := event.team.get("protocol"), dict):
                    self.is_panel |= str(rules.get("mode")).strip().lower() == "panel"
                # An id that holds a ${VARIABLE} shows up, expanded, with that agent's first event.
                ids = (str(agent["id"]) for agent in event.team.get("agents", ()))
                self.agents |= {name: None for name in ids if "${" not in name}
            case ev.TurnStarted():
                self._in_turn, self.replayed = True, self.replayed or event.replayed
                self._in_replay = event.replayed
                for cut_off in (*self.open_steps.values(), *self._calls.values()):
                    cut_off.end = self.clock if cut_off.end is None else cut_off.end
                self.open_steps.clear()
                if event.task and not self.steps:  # A later task comes as the human's message.
                    return [self._new(Message, kind="task", agent=HUMAN, text=event.task)]
                if self.steps and not event.phases:
                    return self._note("aside", "The session goes on.")
            case ev.TurnEnded(reason=reason):
                self._in_turn = False
                detail = "\n".join(filter(None, [event.detail, *(f"⚠ {doubt}" for doubt in event.doubts)]))
                tone = "warn" * bool(event.doubts)
                return self._note("ending", event.text, detail=detail, reason=reason, tone=tone)
            case ev.PhaseChanged(phase=phase):
                self._phase = phase
                return self._note("phase", phase.label if phase else "Gate open")
            case ev.Tallied():
                text, detail = labels.count(event)
                return self._note("count", text, detail=detail, tone="good" * (event.outcome == "decided"))
            case ev.RosterChanged():
                return self._note("aside", f"At work: {', '.join(event.active)}")
            case ev.Undone(text=text):
                return self._note("notice", text)
            case ev.Notice(text=text, progress=progress):
                return self._note("notice", text, tone="warn" * event.warning, progress=progress)
        return []

    def _message(self, sent: ev.MessageSent) -> Message:
        step, message = self._last_replies.pop(sent.author, (0, None))
        if message and step == sent.step and sent.answer:
            message.seq, message.kind, message.text = sent.seq, "message", sent.content
        elif message and (step, message.text.strip()) == (sent.step, sent.content):
            message.seq, message.kind, message.was_reply = sent.seq, "message", True
        else:
            message = self._new(Message, agent=sent.author, text=sent.content)
        message.thread, message.signal, message.phase = sent.thread, sent.signal, sent.phase
        message.answer, message.draft = sent.answer, False
        message.to = sent.mentions if {*sent.targets} <= {*sent.mentions} else ()
        return message

    def _of_step(self, event: ev.AgentEvent) -> list[Item]:
        match event:
            case ev.StepStarted():
                run = self._runs.get(event.run)
                row, replayed = (run.started.row, run.started.replayed) if run else (None, self._in_replay)
                self.steps += 1
                self.models[event.model] = None
                self.open_steps[event.seq] = self._new(Step, model=event.model, row=row, replayed=replayed)
                return [self.open_steps[event.seq]]
            case ev.TextStreamed() if step := self.open_steps.get(event.step):
                if event.restart:
                    step.text = step.thought = ""
                elif event.thought:
                    step.thought += event.text
                else:
                    step.text += event.text
                return [step]
            case ev.StepFailed() if step := self._end_step(event):
                step.seconds, step.error = event.time - step.time, event.error
                return [step]
            case ev.Replied():
                if step := self._end_step(event):
                    step.seconds, step.retries = event.seconds, event.retries
                    step.served_model, step.text, step.thought = event.served_model or None, "", ""
                return [*filter(None, [step]), *self._reply(event)]
            case ev.ReplyRefused():
                return self._note("misfit", "Reply did not fit", detail=event.problem, tone="warn")
            case ev.Compacted():
                text = f"{event.agent}'s conversation was shortened. The log keeps all of it."
                return self._note("compaction", text, detail=event.summary)
            case ev.AgentFailed():
                return self._failure(event)
        return []

    def _end_step(self, event: ev.Replied | ev.StepFailed) -> Step | None:
        usage = event.usage or ev.Usage()
        if step := self.open_steps.pop(event.step, None):
            step.end, step.usage = self.clock, usage.as_replayed() if step.replayed else usage
        self.usage += step.usage if step else usage
        return step

    def _reply(self, reply: ev.Replied) -> Iterable[Item]:
        if reply.run == ev.SUMMARY_RUN:
            return
        run, final = self._runs.get(reply.run), not reply.tool_calls
        if reply.thought.strip():
            yield self._new(Thought, text=reply.thought)
        if reply.text.strip() or (run and final):
            thread = run.thread if run else HUMAN if final and self._phase is None else None
            message = self._new(
                Message, kind="reply", text=reply.text, thread=thread, cut=reply.truncated, final=final
            )
            message.draft = final and self.is_panel
            self._last_replies[reply.agent] = reply.step, message
            yield message
        for asked in reply.tool_calls:
            call = self._call(reply, asked.id)
            call.name, call.arguments = asked.name, asked.arguments
            yield call

    def _of_call(self, event: ev.AgentEvent) -> list[Item]:
        match event:
            case ev.ToolStarted():
                call = self._call(event, event.call_id)
                call.seq, call.time, call.start, call.end = event.seq, event.time, self.clock, None
                call.name, call.arguments = event.name, event.arguments
                call.status, call.text, call.seconds = "running", "", None
                return [call]
            case ev.ToolFinished():
                call = self._call(event, event.call_id)
                # No one saw the end of a call that was cut off, or whose outcome is unknown.
                if call.status == "running" and call.end is None and event.status != "unknown":
                    call.seconds = event.time - call.time
                call.name, call.status, call.text = event.name, event.status, event.result
                call.end = self.clock if call.end is None else call.end
                if event.status != "pending_approval":
                    del self._calls[event.run, event.step, event.call_id]
                return [call]
            case ev.ApprovalRevoked():
                return self._note("revocation", "Approval revoked", detail=event.text)
            case ev.RequestOpened():
                self.open_asks[event.id] = self._new(Ask, opened=event)
                return [self.open_asks[event.id]]
            case ev.RequestSettled() if ask := self.open_asks.pop(event.id, None):
                ask.settled, ask.end, opened = event, self.clock, ask.opened
                key = (opened.run, opened.step, opened.call.id if opened.call else "")
                if event.outcome == "approved" or key not in self._calls:
                    return [ask]
                call = self._calls.pop(key)
                call.status, call.text = "denied", event.text or f"The request was {event.outcome}."
                return [ask, call]
        return []

    def _call(self, event: ev.Replied | ev.ToolStarted | ev.ToolFinished, id: str) -> Call:
        return self._calls.setdefault((event.run, event.step, id), self._new(Call, step=event.step, id=id))

    def _of_run(self, event: ev.AgentEvent) -> list[Item]:
        match event:
            case ev.RunStarted():
                self._runs[event.run] = self._new(Run, started=event)
                self.replayed |= event.replayed
                return [self._runs[event.run]]
            case ev.Prompted() if run := self._runs.get(event.run):
                # A run's later prompts are Augury's own: a refused reply, a verification.
                is_own = run.prompted and event.text != run.started.instruction
                shown = 0 if run.prompted else len(event.examples)
                notes = self._note("aside", f"Shown {count(shown, 'example')}") if shown else []
                author, run.prompted = "augury" if is_own else HUMAN, True
                said = self._new(Message, kind="prompt", agent=author, text=event.text, thread=run.thread)
                return [*notes, said]
            case ev.Verified():
                text, tone = ("Criteria met", "good") if event.passed else ("Criteria not met", "warn")
                detail = "\n".join(event.issues) or f"Round {event.round}"
                return self._note("verdict", text, detail=detail, tone=tone)
            case ev.Sampled(number=number, error=error):
                detail = error or json.dumps(event.value, ensure_ascii=False, default=str)
                text = f"Sample {number} {'failed' if error else 'answered'}"
                return self._note("verdict", text, detail=detail, tone="warn" * bool(error))
            case ev.Rewound(runs=runs):
                text = f"The conversation goes back to {f'the end of run {runs}' if runs else 'its start'}."
                return [self._new(Message, agent="augury", text=text, thread=event.session)]
            case ev.RunEnded():
                if run := self._runs.pop(event.run, None):
                    run.end, run.text = self.clock, event.explanation or ""
                notes = self._note("aside", f"Agreement: {event.agreement:.0%}") if event.agreement else []
                return [*filter(None, [run]), *notes, *self._failure(event)]
        return []

    def _failure(self, event: ev.AgentFailed | ev.RunEnded) -> list[Item]:
        text = f"{event.agent} failed: {event.error}"
        return self._note("failure", text, tone="bad") if event.error else []
