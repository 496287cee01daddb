"""Blocking work beside the event loop, and taking turns across threads and loops."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import TypeVar

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Unlike a pool's, this thread does not keep the interpreter from exiting while an agent hangs."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(
        target=contextvars.copy_context().run, args=[run], name="augury-acp", daemon=True
    ).start()
    return outcome


class Line:
    """First come, first served."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: Future[None] = Future()
        self._last.set_result(None)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        mine: Future[None] = Future()
        mine.set_running_or_notify_cancel()  # So that the one behind cannot cancel it by giving up.
        with self._lock:
            ahead, self._last = self._last, mine
        try:
            await asyncio.wrap_future(ahead)
            yield
        finally:
            ahead.add_done_callback(lambda _: mine.set_result(None))
