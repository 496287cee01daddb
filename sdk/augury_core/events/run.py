"""The events of one ``Auggie.run()``."""

from dataclasses import dataclass
from typing import Any

from augury_core.events.base import AgentEvent


@dataclass(frozen=True, slots=True, kw_only=True)
class RunStarted(AgentEvent):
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
class RunEnded(AgentEvent):
    value: Any = None
    """The value as JSON data, from which ``return_type`` builds it again."""
    explanation: str | None = None
    error: str = ""
    seconds: float = 0.0
