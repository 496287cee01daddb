"""Runs batches of rows on a Dask cluster, and brings their events home."""

import asyncio
import copyreg
import dataclasses
import math
import pkgutil
import re
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ForwardRef, get_args, get_origin

from augury_core import secrets
from augury_core.approval.service import Approval
from augury_core.auggie.executor import AgentSetup, RunExecutor, function_tools
from augury_core.auggie.run import Job
from augury_core.errors import AugmentCLIError, AugmentError, AugmentParseError, ValidationError
from augury_core.events import Event
from augury_core.events.codec import unmasked
from augury_core.models.backend import ModelSettings
from augury_core.results.result_type import Parsed, result_type
from augury_core.results.validator import brought_names, names_in_scope
from augury_core.runtime import loop

Row = dict[str, Any]
"""The arguments of ``Job.for_row``."""


def keep_dataclass_fields_required() -> None:
    """A class from a cell travels by value, and a copy of ``MISSING`` would be a default for each field."""
    copyreg.pickle(type(dataclasses.MISSING), lambda _: (pkgutil.resolve_name, ("dataclasses:MISSING",)))


def names_used_by(subjects: Iterable[Any]) -> dict[str, Any]:
    """What the postponed annotations of these types and functions refer to, at any depth."""
    scope, used = names_in_scope(), {}
    waiting, seen = list(subjects), set()
    for subject in waiting:
        if id(subject) in seen:
            continue
        seen.add(id(subject))
        waiting += [*get_args(subject), get_origin(subject), getattr(subject, "func", None)]
        for owner in getattr(subject, "__mro__", [subject]):
            for hint in dict(getattr(owner, "__annotations__", {})).values() if callable(owner) else ():
                waiting.append(hint)
                spelled = hint if isinstance(hint, str) else " ".join(_quoted(hint))
                for name in re.findall(r"(?<![\w.])[^\W\d]\w*", spelled):
                    if name in scope and _is_type_like(scope[name]):
                        used[name] = scope[name]
                        waiting.append(scope[name])
    return used


def _quoted(hint: Any) -> list[str]:
    if isinstance(hint, ForwardRef):
        return [hint.__forward_arg__]
    return [hint] if isinstance(hint, str) else [text for part in get_args(hint) for text in _quoted(part)]


def _is_type_like(value: Any) -> bool:
    """A word in a ``Literal`` may also name one of the user's variables, which must stay at home."""
    return callable(value) or get_origin(value) is not None or type(value).__name__ in ("module", "TypeVar")


@dataclass(frozen=True, repr=False)
class _Order:
    """What a worker needs to build the run again. It has no repr, because Dask logs a failed task's."""

    job: Job
    return_type: Any
    functions: Sequence[Any]
    names: dict[str, Any]
    settings: ModelSettings
    approval: Approval
    rows: Sequence[Row] = ()


class Cluster:
    """Keeps one batch on each worker thread. Dask gives the batch of a lost worker to another."""

    def __init__(self, client: Any, executor: RunExecutor, job: Job, functions: Sequence[Any]) -> None:
        if not hasattr(client, "nthreads") or getattr(client, "asynchronous", False):
            raise ValidationError("client= takes a distributed.Client, made without asynchronous=True.")
        if executor.setup.client is not None:
            raise ValidationError("An acp_client= cannot be sent to a cluster. Use model=, or no client=.")
        self._client, self._log = client, executor.log
        self._result_type = job.result_type
        self._threads = self._count_threads()
        # An adaptive cluster grows only while it has more tasks than threads.
        self._spare = 0 if self._threads else 1
        self._sharing: asyncio.Task[None] | None = None
        self._waiting: list[tuple[Row, asyncio.Future[Parsed]]] = []
        self._batches: set[asyncio.Task[None]] = set()
        self._gate = asyncio.Lock()
        self._in_flight: set[asyncio.Task[list[Parsed | Exception]]] = set()
        settings, chosen = executor.setup.settings, executor.setup.choice
        keep_dataclass_fields_required()
        self._order = _Order(
            replace(job, result_type=result_type(None), functions={}),
            job.result_type.annotation,
            functions,
            names_used_by([job.result_type.annotation, *functions]),
            settings if chosen.is_code else replace(settings, model=chosen.model),
            executor.approval,
        )

    async def ask(self, row: Row) -> Parsed:
        """Rows that are asked at about the same time are shared among the idle threads."""
        if not self._waiting:
            self._sharing = asyncio.create_task(self._share_out())
        self._waiting.append((row, asyncio.get_running_loop().create_future()))
        return await self._waiting[-1][1]

    def _count_threads(self) -> int:
        return int(sum(self._client.nthreads().values()))

    async def _share_out(self) -> None:
        with suppress(Exception):  # If the cluster has gone, submitting says so.
            self._threads = await asyncio.to_thread(self._count_threads)
        waiting, self._waiting = [each for each in self._waiting if not each[1].done()], []
        idle = max(1, max(1, self._threads) + self._spare - len(self._batches))
        size = math.ceil(len(waiting) / idle) or 1
        for first in range(0, len(waiting), size):
            self._batches.add(batch := asyncio.create_task(self._answer(waiting[first : first + size])))
            batch.add_done_callback(self._batches.discard)

    async def _answer(self, answers: list[tuple[Row, asyncio.Future[Parsed]]]) -> None:
        try:
            outcomes = await self._outcomes([row for row, _ in answers])
        except Exception as error:
            failure = error if isinstance(error, AugmentError) else AugmentCLIError(f"Dask failed: {error!r}")
            failure.fault = "setup"  # It is no row's, so it ends the map.
            outcomes = [failure] * len(answers)
        for (_, answer), outcome in zip(answers, outcomes, strict=True):
            if not answer.done():
                answer.set_result(outcome) if isinstance(outcome, Parsed) else answer.set_exception(outcome)

    async def _outcomes(self, rows: list[Row]) -> list[Parsed | Exception]:
        from distributed import KilledWorker

        async with self._gate:
            batch = self._submit(rows)
        with suppress(KilledWorker):
            return await batch
        # Dask blames all that was on the workers that died. Only a row that kills them alone is at fault.
        outcomes: list[Parsed | Exception] = []
        async with self._gate:
            if self._in_flight:
                await asyncio.wait(self._in_flight)
            for row in rows:
                try:
                    outcomes += await self._submit([row])
                except KilledWorker:
                    text = "Every worker that took this row died. See their logs."
                    outcomes.append(AugmentCLIError(text, fault="request"))
        return outcomes

    def _submit(self, rows: list[Row]) -> asyncio.Task[list[Parsed | Exception]]:
        self._in_flight.add(batch := asyncio.create_task(self._run(rows)))
        batch.add_done_callback(self._in_flight.discard)
        return batch

    async def _run(self, rows: list[Row]) -> list[Parsed | Exception]:
        try:
            future = self._client.submit(_work, replace(self._order, rows=rows), pure=False)
        except Exception as error:
            raise ValidationError(f"Cannot send the type, functions and criteria to Dask: {error}") from error
        done = loop.promise()
        future.add_done_callback(done.set_result)
        try:
            await asyncio.wrap_future(done)
            if future.cancelled():
                raise AugmentCLIError("The Dask cluster dropped the work. Check that it still runs.")
            outcomes, events = await asyncio.to_thread(future.result)
        finally:
            future.release()
        self._log.adopt(events)
        return [self._loaded(outcome) for outcome in outcomes]

    async def close(self) -> None:
        """Cancel what the workers still run for this map, and end their child processes."""
        if self._sharing:
            self._sharing.cancel()
        for batch in self._batches:
            batch.cancel()
        await asyncio.gather(*self._batches, return_exceptions=True)
        with suppress(Exception):  # The cluster may be what has gone.
            await asyncio.to_thread(self._client.run, _release, self._order.job.id, on_error="ignore")

    def _loaded(self, outcome: Any) -> Parsed | Exception:
        try:
            if isinstance(outcome, Parsed):
                return replace(outcome, value=self._result_type.load(unmasked(outcome.data)))
        except AugmentParseError as error:
            return error
        except ValueError as error:
            return AugmentParseError(f"The worker's value holds a secret. {error}")
        assert isinstance(outcome, Exception)
        return outcome


_lock = threading.Lock()
_at_work: dict[str, tuple[AgentSetup, set[RunExecutor]]] = {}
"""On a worker: what each map has there, so that its batches share one connection."""


def _work(order: _Order) -> tuple[list[Parsed | Exception], list[Event]]:
    secrets.remember_environment()
    before = brought_names.set(order.names)
    try:
        tools = function_tools(order.functions, inline=False)
        job = replace(order.job, result_type=result_type(order.return_type), functions=tools)
    finally:
        brought_names.reset(before)
    with _lock:
        setup, executors = _at_work.setdefault(job.id, (AgentSetup(order.settings), set()))
        executors.add(executor := RunExecutor(setup, order.approval, snapshots=False))

    async def ask(row: Row) -> Parsed | Exception:
        try:
            # The data travels, so that the value is an instance of the caller's own class.
            return replace(await executor.run(job.for_row(**row)), value=None)
        except Exception as error:
            return error if isinstance(error, AugmentError) else AugmentError(repr(error))

    async def ask_all() -> list[Parsed | Exception]:
        return await asyncio.gather(*map(ask, order.rows))

    try:
        return loop.block(ask_all()), list(executor.log.read())
    finally:
        executors.discard(executor)


def _release(map_id: str) -> None:
    with _lock:
        found = _at_work.pop(map_id, None)
    if found:
        for executor in list(found[1]):
            executor.stop()
        found[0].close()
