"""When to try a request again, and the pause that a server asks of all its callers."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

from augury_core.backend import Caller
from augury_core.loop import Deadline
from augury_core.models.failures import Failure, Unreachable

T = TypeVar("T")

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 16.0
TRIES = 8
"""For a server that fails. A rate limit is waited out for as long as the time-out allows."""
FIRST_CONTACT_TRIES = 3
"""For an address that has never answered, which is more likely wrong than busy."""


@dataclass(frozen=True)
class _Hold:
    until: float
    failure: Failure
    account: object


class Pacer:
    """Paces all the calls that this process makes to one server, from whichever thread."""

    def __init__(self) -> None:
        self._hold: _Hold | None = None
        self._reached = False

    async def run(
        self, attempt: Callable[[], Awaitable[T]], deadline: Deadline, caller: Caller, account: object
    ) -> T:
        """Await ``attempt`` until it works, or raise its last ``Failure``."""
        tries = count(1)
        while True:
            await self._respect_hold(deadline, account)
            try:
                result = await attempt()
            except Failure as failure:
                await asyncio.sleep(self._pause_after(failure, next(tries), deadline, caller, account))
            else:
                self._reached = True
                return result

    def _pause_after(
        self, failure: Failure, tries: int, deadline: Deadline, caller: Caller, account: object
    ) -> float:
        self._reached |= not isinstance(failure, Unreachable)
        if not failure.transient:
            raise failure
        pause = min(LONGEST_PAUSE, FIRST_PAUSE * 2 ** min(tries - 1, 16)) * random.uniform(0.5, 1)
        if failure.retry_after:
            pause = failure.retry_after + random.uniform(0, FIRST_PAUSE)
            until = time.monotonic() + failure.retry_after
            if self._hold is None or self._hold.until < until:
                self._hold = _Hold(until, failure, account)
        exhausted = failure.status != 429 and tries >= (TRIES if self._reached else FIRST_CONTACT_TRIES)
        if exhausted or pause >= _time_left(deadline):
            raise failure
        if pause >= 1:
            cause = f"answered {failure.status}" if failure.status else "did not answer"
            caller.notice(f"The model's server {cause}. Trying again in {pause:.0f} s.")
        return pause

    async def _respect_hold(self, deadline: Deadline, account: object) -> None:
        while (hold := self._hold) and (pause := hold.until - time.monotonic()) > 0:
            if pause < _time_left(deadline):
                await asyncio.sleep(pause + random.uniform(0, FIRST_PAUSE))
            elif hold.account == account:
                raise Failure(hold.failure.text, hold.failure.status, retry_after=pause)
            else:
                # One model's daily quota must not lock out the other model or key that the user turns to.
                return


def _time_left(deadline: Deadline) -> float:
    # A deadline counts in ticks, so up to one more tick is already gone.
    return deadline.remaining - min(1, deadline.seconds / 8)


_pacers: dict[str, Pacer] = {}


def pacer(address: str) -> Pacer:
    return _pacers.setdefault(address, Pacer())
