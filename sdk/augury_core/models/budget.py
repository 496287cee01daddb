"""A cap on what a run or a map may use."""

import math
from collections.abc import Mapping

from augury_core.errors import ValidationError
from augury_core.events import Replied, StepFailed
from augury_core.models.backend import is_amount

Charged = Replied | StepFailed
UNCOUNTED = "the cost of a call is not known, so the budget in dollars cannot be kept"


class Budget:
    """``budget=``, checked, and what has been charged to it."""

    def __init__(self, caps: Mapping[str, float] | None) -> None:
        if caps is not None and not (isinstance(caps, Mapping) and caps and set(caps) <= {"tokens", "usd"}):
            raise ValidationError(
                f'budget must look like {{"usd": 5}} or {{"tokens": 100_000}}, not {caps!r:.80}.'
            )
        self._caps = {"tokens": math.inf, "usd": math.inf, **(caps or {})}
        for name, cap in self._caps.items():
            if not (is_amount(cap) or cap == math.inf):
                raise ValidationError(f"The budget's {name} must be a number, 0 or more, not {cap!r:.80}.")
        self.in_dollars = self._caps["usd"] < math.inf
        self._tokens, self._dollars, self._unpriced = 0, 0.0, False

    def count(self, event: Charged, *, replayed: bool = False) -> None:
        """A replay is charged what it once cost, so that running a notebook again does not spend more."""
        if event.usage:
            self._tokens += tokens_of(event)
            self._dollars += event.usage.cost or 0
            self._unpriced |= event.usage.cost is None and not replayed

    @property
    def spent(self) -> str:
        """Why nothing more may start, if so."""
        if self._tokens >= self._caps["tokens"]:
            return "the token budget ran out"
        if reaches(self._dollars, self._caps["usd"]):
            return f"the budget of ${float(self._caps['usd']):g} ran out"
        return UNCOUNTED if self.in_dollars and self._unpriced else ""


def tokens_of(event: Charged) -> int:
    """What a call counts for in a budget, which must also hold for a server that reports no usage."""
    return (event.usage and event.usage.total_tokens) or getattr(event, "guessed_tokens", 0)


def reaches(dollars: float, cap: float) -> bool:
    """Ten calls at 0.1 add up to a hair under 1."""
    return dollars >= cap or math.isclose(dollars, cap)
