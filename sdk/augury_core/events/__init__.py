"""Whatever happens is one of these typed, immutable events. ``step`` is the ``seq`` of a ``StepStarted``."""

import json
from asyncio import CancelledError
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Literal

_SPARSE = {"sparse": True}
"""Marks a field that is left out of the JSON while it has its default."""


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens and cost of one model call, or of many. ``None`` is unknown, which is not zero."""

    input_tokens: int | None = None
    """All that the model read, ``cached_tokens`` included."""
    cached_tokens: int | None = None
    output_tokens: int | None = None
    """All that it wrote, ``reasoning_tokens`` included."""
    reasoning_tokens: int | None = field(default=None, metadata=_SPARSE)
    cache_write_tokens: int | None = field(default=None, metadata=_SPARSE)
    """Those of ``input_tokens`` that the provider charged for putting in its cache."""
    cost: float | None = field(default=None, metadata=_SPARSE)
    """US dollars. A total is unknown if the cost of any of its calls is."""
    cost_at_least: float | None = field(default=None, compare=False, metadata=_SPARSE)
    """Where ``cost`` is unknown, what the calls with a known cost come to."""
    replayed_cost: float = field(default=0, compare=False, metadata=_SPARSE)
    """The part of the cost that was paid when a recording was made, and not now."""

    @property
    def known_cost(self) -> float:
        return self.cost or self.cost_at_least or 0.0

    def costing(self, cost: float | None) -> "Usage":
        """As the usage of a call. Even with nothing known of it, that is not the empty sum ``Usage()``."""
        if cost is None:
            return replace(self, cost_at_least=0.0) if self.total_tokens is None else self
        tokens = self.input_tokens, self.cached_tokens, self.output_tokens, self.reasoning_tokens
        return Usage(*tokens, self.cache_write_tokens, cost)

    def as_replayed(self) -> "Usage":
        return replace(self, replayed_cost=self.known_cost)

    @property
    def _is_unpriced(self) -> bool:
        return self.cost is None and (self.cost_at_least is not None or self.total_tokens is not None)

    @property
    def total_tokens(self) -> int | None:
        return _add(self.input_tokens, self.output_tokens)

    def __add__(self, other: "Usage") -> "Usage":
        known, is_partial = self.known_cost + other.known_cost, self._is_unpriced or other._is_unpriced
        return Usage(
            _add(self.input_tokens, other.input_tokens),
            _add(self.cached_tokens, other.cached_tokens),
            _add(self.output_tokens, other.output_tokens),
            _add(self.reasoning_tokens, other.reasoning_tokens),
            _add(self.cache_write_tokens, other.cache_write_tokens),
            None if is_partial or (self.cost is None and other.cost is None) else known,
            known if is_partial else None,
            self.replayed_cost + other.replayed_cost,
        )


def _add(first: int | None, second: int | None) -> int | None:
    return second if first is None else first + (second or 0)


@dataclass(frozen=True)
class ToolCall:
    """A model's request that a tool be run."""

    id: str
    """Not empty, and unique within its reply."""
    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    problem: str = ""
    """Why the arguments could not be read. The call then does not run, and this is its result."""
    extra: dict[str, Any] = field(default_factory=dict)
    """The provider's own fields, such as a thought signature, to be sent back as they came."""

    @cached_property
    def arguments_json(self) -> str:
        """Kept, because a history is sent again at every step."""
        return json.dumps(self.arguments, ensure_ascii=False)

    def __getstate__(self) -> dict[str, Any]:
        """Without what is kept, which would change the fingerprint of a function that holds this call."""
        return {name: value for name, value in vars(self).items() if name != "arguments_json"}


@dataclass(frozen=True, slots=True)
class Image:
    """A picture or a PDF in a prompt."""

    media_type: str
    base64: str = field(repr=False)

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"

    @property
    def is_pdf(self) -> bool:
        return self.media_type == "application/pdf"


@dataclass(frozen=True, slots=True)
class Concern:
    """What a tool call is about to do, in the terms of the approval policy and of the person asked."""

    category: Literal["shell", "file_write", "web", "python", "other"]
    dangerous: bool
    title: str
    """One line. For a write it holds the resolved path."""
    detail: str = ""
    """Exactly what will happen: the command, the diff, the address or the code."""
    language: Literal["text", "shell", "diff", "python", "json"] = "text"
    folder: str = ""
    """Where a command runs, or where a write's relative path starts."""
    sandbox: str = field(default="", metadata=_SPARSE)
    """How a command is confined, in words. Empty where it is not."""
    source: str = field(default="", metadata=_SPARSE)
    """A digest of the function or the server, so that a remembered yes covers no other of its name."""


SUMMARY_RUN = "summary"
"""The ``run`` of the model call that writes a summary. It is no part of the agent's conversation."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """Something that happened, at its place in a log."""

    stored: ClassVar[bool] = True
    """False for what is only published to subscribers. Its ``seq`` stays 0."""

    seq: int = 0
    """The place in the log, from 1. The log sets it."""
    time: float = 0.0
    """Seconds since 1970, UTC. The log sets it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentEvent(Event):
    """An event of one agent."""

    agent: str
    run: str = ""
    """The id of the ``Auggie.run()`` that this belongs to. Empty in a team."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Notice(Event):
    """Something that the user should be told now, such as a download's progress or a chat outage."""

    stored: ClassVar[bool] = False
    text: str
    run: str = ""
    warning: bool = False
    progress: float | None = None
    """From 0 to 1. A notice with progress replaces the one before it."""


ToolStatus = Literal["completed", "failed", "refused", "denied", "pending_approval", "unknown"]
RequestKind = Literal["tool", "gate", "question"]
Outcome = Literal["approved", "denied", "answered", "expired", "cancelled"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Prompted(AgentEvent):
    """Text enters an agent's conversation. In a team, that empties its inbox."""

    text: str
    images: tuple[Image, ...] = ()
    examples: tuple[tuple[str, str], ...] = field(default=(), metadata=_SPARSE)
    """Earlier turns that go before it. Each is a prompt, and its value in JSON."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StepStarted(AgentEvent):
    """A model is called."""

    model: str
    sent: dict[str, str] | None = field(default=None, repr=False, metadata=_SPARSE)
    """What the call is sent besides its messages, as far as that differs from this agent's last step in this
    run. ``None`` where it was not stored. ``request(step)`` gives the whole."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TextStreamed(AgentEvent):
    """A piece of a reply that is being written."""

    stored: ClassVar[bool] = False
    step: int
    text: str
    thought: bool = False
    restart: bool = False
    """The connection broke and the reply begins again: drop what this step has streamed so far."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Replied(AgentEvent):
    """The model's whole reply to a step."""

    step: int
    model: str
    text: str = ""
    thought: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    truncated: bool = False
    """A token limit cut the reply short."""
    extra: dict[str, Any] = field(default_factory=dict)
    served_model: str = field(default="", metadata=_SPARSE)
    retries: int = field(default=0, metadata=_SPARSE)
    confidence: float | None = field(default=None, metadata=_SPARSE)
    """The probability of the value in it, where that was asked for and the server gave it."""
    guessed_tokens: int = field(default=0, compare=False, metadata=_SPARSE)
    """For budgets, where the server counted none: one for four characters that were sent or written."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StepFailed(AgentEvent):
    """The model call gave no reply."""

    step: int
    error: str
    cancelled: bool = False
    usage: Usage | None = None
    """Where the server charged for it all the same."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolStarted(AgentEvent):
    """A call of a tool begins, before any approval."""

    step: int
    call_id: str
    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    remote_kind: str = ""
    """Set for an ACP agent's own tool, which Augury only observes: ``read``, ``edit``, ``execute``, ..."""
    request: str = ""
    """Set when this is the late run of a call that the human has approved."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolFinished(AgentEvent):
    """A call of a tool has its result."""

    step: int
    call_id: str
    name: str
    status: ToolStatus
    result: str
    remote: bool = False
    request: str = ""
    """As in ``ToolStarted``. Such a result reaches the agent as mail."""
    images: tuple[Image, ...] = field(default=(), metadata=_SPARSE)


@dataclass(frozen=True, slots=True, kw_only=True)
class Compacted(AgentEvent):
    """All but the last ``kept`` messages of the conversation give way to ``summary``."""

    summary: str
    kept: int


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestOpened(AgentEvent):
    """Something waits for the human. ``agent`` is empty for a gate."""

    id: str
    kind: RequestKind
    title: str
    detail: str = ""
    options: tuple[str, ...] = ()
    concern: Concern | None = None
    call: ToolCall | None = None
    """The call to run on a yes, where the agent does not wait for the answer."""
    step: int = 0
    expires: float | None = None
    held: ToolCall | None = field(default=None, metadata=_SPARSE)
    """The call, where the agent does wait."""
    remote: bool = field(default=False, metadata=_SPARSE)
    """An ACP agent would run it itself."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestSettled(AgentEvent):
    """A request waits no longer."""

    id: str
    outcome: Outcome
    text: str = ""
    """The reason, or the answer."""
    by: str = "human"
    arguments: dict[str, Any] | None = field(default=None, metadata=_SPARSE)
    """Those that the human put in place of the call's own."""
    remember: bool = field(default=False, metadata=_SPARSE)
    """The yes stands for each later call that is the same."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalRevoked(AgentEvent):
    """The yes to the request ``id`` no longer stands. ``text`` is the call that it covered."""

    id: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class RunStarted(AgentEvent):
    """An ``Auggie`` begins a run."""

    instruction: str
    model: str
    why: str = ""
    """How the model was chosen."""
    return_type: str = ""
    session: str = ""
    row: int | None = None
    """The position of the row, under ``map``."""
    replayed: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class ReplyRefused(AgentEvent):
    """A reply did not fit the type."""

    step: int
    problem: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Verified(AgentEvent):
    """One round's verdict on the success criteria."""

    round: int
    passed: bool
    unmet_criteria: tuple[int, ...] = ()
    issues: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Sampled(AgentEvent):
    """One of a run's independent answers has ended. The next starts from where the run did."""

    number: int
    value: Any = None
    error: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class RunEnded(AgentEvent):
    """A run has its value, or has failed."""

    value: Any = None
    """The value as JSON data, from which ``return_type`` builds it again."""
    explanation: str | None = None
    error: str = ""
    seconds: float = 0.0
    sample: int = field(default=0, metadata=_SPARSE)
    """The number of the sample that won. A session goes on from that one."""
    agreement: float | None = field(default=None, metadata=_SPARSE)
    confidence: float | None = field(default=None, metadata=_SPARSE)


def describe(error: BaseException) -> str:
    """How a run failed, for its last event and for the ``error`` column."""
    stopped = isinstance(error, CancelledError | KeyboardInterrupt)
    return "Stopped." if stopped else f"{type(error).__name__}: {error}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Rewound(AgentEvent):
    """The conversation ``session`` keeps only its first ``runs`` runs. ``forget`` keeps none."""

    session: str
    runs: int


@dataclass(frozen=True, slots=True, kw_only=True)
class SnapshotTaken(Event):
    """A look at the folder ``root``. In a recording it is blank, since a replay changes no file."""

    root: str = ""
    delta: str = ""
    """The git id of how it differs from the look before. Empty if nothing does."""
    by: Literal["user", "agent", "undo", "unknown"] = "user"
    """Whose doing that difference is."""
    agents: tuple[str, ...] = ()
    step: int = 0
    busy: bool = False
    """Whether an agent or an undo may be writing from here on."""
    problem: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Undone(Event):
    """The human put files back."""

    text: str


class _Name(str, Enum):
    def __str__(self) -> str:
        return str(self.value)


class Phase(_Name):
    P1_EXPLORE = "P1_EXPLORE"
    P2_SPLIT = "P2_SPLIT"
    P3_EXECUTE = "P3_EXECUTE"
    P4_REVIEW = "P4_REVIEW"
    P5_SUBMIT = "P5_SUBMIT"
    COMPLETED = "COMPLETED"

    @property
    def label(self) -> str:
        """``Explore``, ``Split``, and so on."""
        return self.value.rpartition("_")[2].capitalize()


class Reason(_Name):
    """Why a turn ended. Each member equals its name in lower case."""

    COMPLETED = "completed"
    IDLE = "idle"
    MAX_STEPS = "max_steps"
    BUDGET = "budget"
    STALLED = "stalled"
    NEEDS_HUMAN = "needs_human"
    STOPPED = "stopped"
    ERROR = "error"


FINISHED = frozenset({Reason.COMPLETED, Reason.IDLE})
"""The team has nothing left to do, and only then can it have a value."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionStarted(Event):
    """The first event. It holds all that is needed to open the session again."""

    id: str
    team: dict[str, Any]
    """The team file's content, with its ``${VARIABLES}`` not expanded."""
    folder: str = ""
    """The working folder, against which the file's paths are resolved."""
    source: str = ""
    """The team file's path, if there was one."""
    demo: bool = False
    result_schema: dict[str, Any] | None = None
    forked_from: str = ""
    return_type: str = field(default="", metadata=_SPARSE)
    """Its name. ``str`` has no ``result_schema``."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnStarted(Event):
    """A team begins to work, or goes on."""

    task: str = ""
    """Empty when a turn only goes on with earlier work."""
    phases: tuple[Phase, ...] = ()
    """The phases of the round that begins here, if one does."""
    replayed: bool = False
    """The turn's events come from a recording."""


if TYPE_CHECKING:
    from augury_core.events.team import *  # noqa: F403
else:
    _OF_A_TEAM = ["ThreadCreated", "MessageSent", "MailSent", "Tallied"]
    _OF_A_TEAM += ["PhaseChanged", "RosterChanged", "AgentFailed", "TurnEnded"]
    _own = [name for name, each in globals().items() if getattr(each, "__module__", "") == __name__]
    __all__ = ["SUMMARY_RUN", *(name for name in _own if name[0].isupper()), *_OF_A_TEAM]

    def __getattr__(name: str) -> Any:
        """A team's events load at first use, since making their classes slows importing ``Auggie``."""
        if name not in _OF_A_TEAM:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(f"{__name__}.team"), name))
