"""The events of a team's session."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from augury_core.events.base import AgentEvent, Event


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


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnStarted(Event):
    task: str = ""
    """Empty when a turn only goes on with earlier work."""
    phases: tuple[Phase, ...] = ()
    """The phases of the round that begins here, if one does."""
    replayed: bool = False
    """The turn's events come from a recording."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnEnded(Event):
    reason: Reason
    text: str = ""
    """The approved answer, or else the last thing that an agent said."""
    detail: str = ""
    """The cause in a sentence, with the fix."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ThreadCreated(Event):
    name: str
    participants: tuple[str, ...]
    agent: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class MessageSent(Event):
    thread: str
    author: str
    content: str
    mentions: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    """The agents whose inboxes it enters."""
    signal: str | None = None
    """``READY``, ``PROPOSE``, ``APPROVE``, ``REJECT`` or ``FINAL``, where it counted as one."""
    phase: Phase | None = None
    step: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class MailSent(AgentEvent):
    """Augury's own word to an agent: a late tool result, a reminder, a colleague's failure."""

    text: str
    reminder: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class PhaseChanged(Event):
    phase: Phase | None
    """``None`` when the older single gate opens, and all is free-form from here."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RosterChanged(Event):
    active: tuple[str, ...]
    submitter: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentFailed(AgentEvent):
    error: str
