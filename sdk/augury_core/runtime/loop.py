"""Where work runs and how it waits: blocking, the background loop, threads, deadlines and a lock."""

import _signal as signal  # type: ignore[import-not-found]  # The public one adds 25 µs a call, for enums.
import asyncio
import atexit
import contextvars
import os
import sys
import threading
import traceback
import weakref
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from types import FrameType
from typing import Any, TypeVar

from augury_core.errors import ModelTimeoutError, ValidationError
from augury_core.runtime import frontend

T = TypeVar("T")


class _ThreadState(threading.local):
    kept: "_KeptLoop | None" = None
    in_user_code = False


_thread = _ThreadState()
_waited_for = ContextVar("a blocking call waits for this task", default=False)
_OUR_MODULES = ("augury_", "aiohttp.client", "aiohttp.connector", "aiohappyeyeballs")
running: Callable[[], asyncio.AbstractEventLoop | None] = asyncio._get_running_loop


def block(coroutine: Coroutine[Any, Any, T], on: asyncio.AbstractEventLoop | None = None) -> T:
    """Run ``coroutine`` to its end on the caller's thread, inside the running loop if there is one.

    An interrupt cancels this coroutine and nothing else on the loop, and then raises ``KeyboardInterrupt``.
    ``on`` is an idle loop to use in place of the thread's own.
    """
    loop, fullness = running(), 0.0
    if loop is None and on is not None:
        loop = on
    elif loop is None:
        _thread.kept = _thread.kept or _KeptLoop()
        loop = _thread.kept.loop
    elif isinstance(loop, asyncio.BaseEventLoop):
        import nest_asyncio2

        nest_asyncio2.apply(loop)
        fullness = sum(1 for _ in traceback.walk_stack(sys._getframe())) / sys.getrecursionlimit()
    else:
        coroutine.close()
        raise ValidationError(
            f"A blocking call cannot wait inside a {type(loop).__module__} loop. "
            "Await its async twin, such as arun, or make the call through asyncio.to_thread."
        )
    outside = _waited_for.set(True)
    task = loop.create_task(coroutine)
    _waited_for.reset(outside)
    with frontend.current().waiting(), _interrupt_cancels(task):
        try:
            return _run(loop, task, fullness)
        finally:
            if not task.done():
                task.cancel()
                _run(loop, loop.create_task(_ended(task)), fullness)
            if not task.cancelled():
                task.exception()  # Else asyncio logs an interrupt in a user's function as never retrieved.


async def _ended(task: asyncio.Task[Any]) -> None:
    await asyncio.wait([task])


def _run(loop: Any, task: asyncio.Task[T], fullness: float) -> T:
    """Turns the loop until ``task`` is done.

    Each other task that makes a blocking call meanwhile adds its frames to this stack. So once that is half
    full, the program's own tasks wait their turn. It is still the same loop, as ``task`` may need a lock that
    an earlier call holds. asyncio has no public way to hold a task back.
    """
    ready = loop._ready if fullness else deque()
    due = len(ready)
    held: list[asyncio.Handle] = []
    try:
        if fullness < 0.5:
            loop.run_until_complete(task)
        while not task.done():
            for _ in range(len(ready)):
                handle = ready.popleft()
                waits = not _is_needed(handle, also_awaiting=fullness < 0.75)
                (held if waits else ready).append(handle)
            loop._run_once()
    finally:
        ready.extendleft(reversed(held))
        # asyncio's own iteration, which began before the loop was patched, pops as many as were due then.
        for _ in range(due - len(ready)):
            loop.call_soon(int)
    return task.result()


def _is_needed(handle: Any, *, also_awaiting: bool) -> bool:
    """Whether it is a plain callback, or a step of Augury's work, or of a task that is awaiting such work."""
    task: Any = getattr(handle._callback, "__self__", None)
    if not hasattr(task, "get_coro") or handle._context.get(_waited_for):
        return True
    coroutine = task.get_coro()
    while frame := getattr(coroutine, "cr_frame", None):
        if frame.f_globals.get("__name__", "").startswith(_OUR_MODULES):
            return True
        coroutine = also_awaiting and coroutine.cr_await
    return False


@contextmanager
def user_code() -> Iterator[None]:
    """Marks a user's blocking function, which an interrupt must stop at once, as it would anywhere else."""
    outer, _thread.in_user_code = _thread.in_user_code, True
    try:
        yield
    finally:
        _thread.in_user_code = outer


@contextmanager
def _interrupt_cancels(task: asyncio.Task[Any]) -> Iterator[None]:
    # Python's own handler raises inside whichever task happens to run, and that may be a team's agent.
    on_main = threading.current_thread() is threading.main_thread()
    if not on_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    interrupted = False

    def cancel(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        if interrupted or _thread.in_user_code:
            raise KeyboardInterrupt
        interrupted = True
        task.get_loop().call_soon_threadsafe(task.cancel)

    signal.signal(signal.SIGINT, cancel)
    try:
        yield
    except asyncio.CancelledError:
        if not interrupted:
            raise
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupted:
        raise KeyboardInterrupt from None


class _KeptLoop:
    """A thread's own loop. It keeps connections open between blocking calls, and ends with its thread."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.finalizer = weakref.finalize(self, _close, self.loop)


def _close(loop: asyncio.AbstractEventLoop) -> None:
    if not loop.is_running() and running() is None:
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()


_background: asyncio.AbstractEventLoop | None = None
_background_lock = threading.Lock()


def background() -> asyncio.AbstractEventLoop:
    """The loop of the core's one background thread."""
    global _background
    with _background_lock:
        if _background is None:
            _background = asyncio.new_event_loop()
            threading.Thread(target=_background.run_forever, name="augury", daemon=True).start()
            atexit.register(_finish, _background)
        return _background


def _forget_loops() -> None:
    """A forked child has neither the background thread nor a right to its parent's connections."""
    global _background, _background_lock
    _background, _background_lock = None, threading.Lock()
    if _thread.kept:
        _thread.kept.finalizer.detach()
        _thread.kept = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_loops)


def _finish(loop: asyncio.AbstractEventLoop) -> None:
    with suppress(Exception):
        asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).result(timeout=2)


def current_task() -> asyncio.Task[Any]:
    task = asyncio.current_task()
    assert task is not None
    return task


def uncancel(task: asyncio.Task[Any]) -> bool:
    """Take back one's own cancellation of ``task``, and say whether it was the only one.

    Python 3.10 cannot tell, so there it counts as the only one.
    """
    return not getattr(task, "uncancel", int)()


def promise() -> Future[Any]:
    """A future that only its maker ends: a waiter that gives up cannot cancel it."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def post(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *arguments: object) -> None:
    """Have ``loop`` call ``callback``, from any thread. If the loop has closed, nobody waits for that."""
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(callback, *arguments)


def in_thread(work: Callable[[], T]) -> Future[T]:
    """On a thread of its own: a pool would cap how many work at once, and hold up the exit if one hangs."""
    outcome: Future[T] = promise()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return outcome


class Deadline:
    """A time-out that counts only while its loop runs, so that a busy cell does not use up a model's time."""

    def __init__(self, seconds: float, model: str) -> None:
        self.seconds = self.remaining = seconds
        self.tick = min(1.0, seconds / 8)
        self._model, self._pauses = model, 0

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stops the clock, as while a request waits for the human."""
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1

    async def guard(self, work: Awaitable[T]) -> T:
        """Await ``work``; when time is up, cancel it and raise ``ModelTimeoutError``."""
        task, tick, cancelled_us = current_task(), self.tick, False
        alarm: asyncio.TimerHandle

        # It is handed itself, since its own name would make a cycle, whose collection stalls a large team.
        def count(again: Callable[..., None]) -> None:
            nonlocal alarm, cancelled_us
            if not self._pauses:
                self.remaining -= tick
            if self.remaining > 0:
                alarm = task.get_loop().call_later(tick, again, again)
            else:
                cancelled_us = task.cancel()

        alarm = task.get_loop().call_later(tick, count, count)
        try:
            return await work
        except asyncio.CancelledError:
            ours, cancelled_us = cancelled_us, False
            if not (ours and uncancel(task)):
                raise
            raise ModelTimeoutError(
                f"{self._model} timed out after {self.seconds:g} seconds. Raise timeout= if it needs longer."
            ) from None
        finally:
            alarm.cancel()
            if cancelled_us:  # The work took the cancellation, and ended in its own way.
                uncancel(task)


class FifoLock:
    """First come, first served."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: Future[None] = Future()
        self._last.set_result(None)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        mine = promise()
        with self._lock:
            ahead, self._last = self._last, mine
        try:
            await asyncio.wrap_future(ahead)
            yield
        finally:
            ahead.add_done_callback(lambda _: mine.set_result(None))
