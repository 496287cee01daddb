"""The events of a step, and of requests to the human. ``step`` is the ``seq`` of a ``StepStarted``."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from augury_core.events.base import AgentEvent
from augury_core.events.values import Concern, Image, ToolCall, Usage

ToolStatus = Literal["completed", "failed", "refused", "denied", "pending_approval", "unknown"]
RequestKind = Literal["tool", "gate", "question"]
Outcome = Literal["approved", "denied", "answered", "expired", "cancelled"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Prompted(AgentEvent):
    """Text enters an agent's conversation. In a team, that empties its inbox."""

    text: str
    images: tuple[Image, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class StepStarted(AgentEvent):
    model: str


@dataclass(frozen=True, slots=True, kw_only=True)
class TextStreamed(AgentEvent):
    stored: ClassVar[bool] = False
    step: int
    text: str
    thought: bool = False
    restart: bool = False
    """The connection broke and the reply begins again: drop what this step has streamed so far."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Replied(AgentEvent):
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


@dataclass(frozen=True, slots=True, kw_only=True)
class StepFailed(AgentEvent):
    """The model call gave no reply."""

    step: int
    error: str
    cancelled: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolStarted(AgentEvent):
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
    step: int
    call_id: str
    name: str
    status: ToolStatus
    result: str
    remote: bool = False
    request: str = ""
    """As in ``ToolStarted``. Such a result reaches the agent as mail."""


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


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestSettled(AgentEvent):
    id: str
    outcome: Outcome
    text: str = ""
    """The reason, or the answer."""
    by: str = "human"
