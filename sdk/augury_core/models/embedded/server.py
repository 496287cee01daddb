"""One model's server, which all the agents in this process share and take turns at."""

import asyncio
import os
import threading
from collections.abc import Mapping
from typing import Any

from augury_core.backend import Caller, Exchange, Reply
from augury_core.errors import AugmentCLIError
from augury_core.keys import Key
from augury_core.models.embedded.cache import Weights
from augury_core.models.embedded.process import CLOSED, Process
from augury_core.models.endpoint import Endpoint
from augury_core.models.openai import OpenAIBackend

_GLANCE = 0.1
"""Seconds between looks at the child."""


class Server:
    """Starts its child at the first call, and ends it when the last user leaves."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._users: set[object] = set()
        self._process: Process | None = None
        self._lock = threading.RLock()  # Garbage collection may call leave() at any point.
        self._turn = asyncio.Lock()
        self._calls = 0

    def join(self, user: object) -> None:
        with self._lock:
            self._users.add(user)

    def leave(self, user: object) -> None:
        with self._lock:
            self._users.discard(user)
            process = None if self._users else self._detach()
        if process:
            process.stop()

    async def complete(
        self, name: str, exchange: Exchange, caller: Caller, params: Mapping[str, Any]
    ) -> Reply:
        """Runs on the background loop. Loading and waiting for a turn are no part of the time-out."""
        self._calls += 1
        try:
            async with self._turn:
                if reply := await _call(await self._ready(caller), name, exchange, caller, params):
                    return reply
                caller.restart()
                process = await self._ready(caller)
                if reply := await _call(process, name, exchange, caller, params):
                    return reply
                raise await _cause_of_death(process)
        finally:
            self._calls -= 1
            # When nobody waits for a download any more, it is called off.
            if not self._calls and self._process and not self._process.address and (left := self._detach()):
                await asyncio.to_thread(left.stop)

    def _detach(self) -> Process | None:
        with self._lock:
            process, self._process = self._process, None
            return process

    async def _ready(self, caller: Caller) -> Process:
        with self._lock:
            if not self._users:
                raise AugmentCLIError(CLOSED)
            # A child that never got ready keeps its error for all who are already in line.
            if self._process is None or (self._process.address and not self._process.alive):
                self._process = Process(self._weights)
            process = self._process
        while True:
            address, error = process.address, process.error
            for notice in process.news():
                caller.notice(notice.text, progress=notice.progress)
            if address:
                return process
            if error:
                raise error
            await asyncio.sleep(2 * _GLANCE)


async def _call(
    process: Process, name: str, exchange: Exchange, caller: Caller, params: Mapping[str, Any]
) -> Reply | None:
    """The reply, or ``None`` if the child died first."""
    backend = OpenAIBackend(name, "local", Endpoint(f"{process.address}/v1", Key(process.key)), params)
    call = asyncio.ensure_future(backend.complete(exchange, caller))
    try:
        while process.alive and not call.done():
            await asyncio.wait([call], timeout=_GLANCE)
    finally:
        call.cancel()
        await asyncio.wait([call])
        failed = call.cancelled() or call.exception()
    return None if failed and not process.alive else call.result()


async def _cause_of_death(process: Process) -> Exception:
    while not process.error:
        await asyncio.sleep(_GLANCE)
    return process.error


_servers: dict[tuple[int, str], Server] = {}


def shared_server(weights: Weights) -> Server:
    # By process id, because a fork must not take its parent's child for its own.
    return _servers.setdefault((os.getpid(), weights.path), Server(weights))
