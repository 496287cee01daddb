"""Where every run of one agent begins and ends: its model, its log, and the runs that are going on."""

import asyncio
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from augury_core.approval.requests import OnRequest, Request, Requests
from augury_core.approval.service import Approval, Approvals, Human, policy_for
from augury_core.auggie.listeners import Guarded, ListenerRelay
from augury_core.auggie.run import Job, TypedRun
from augury_core.errors import (
    AugmentParseError,
    AugmentVerificationError,
    RunStoppedError,
    ValidationError,
    warn,
)
from augury_core.events import AgentEvent, Event, Rewound, RunEnded, RunStarted, Sampled, describe
from augury_core.events.codec import masked
from augury_core.models import choice
from augury_core.models.backend import Backend, ModelSettings
from augury_core.models.prices import Prices
from augury_core.results.result_type import Parsed
from augury_core.runtime import frontend, loop
from augury_core.runtime.limits import check_on_request
from augury_core.runtime.loop import FifoLock
from augury_core.secrets import ENTRUSTED
from augury_core.step.conversation import Conversation, Conversations
from augury_core.step.step import Agent, unwatched
from augury_core.store.log import EventLog, SpillingStorage
from augury_core.store.recordings import RECORDER
from augury_core.tools.functions import Function, function_tool, named_apart
from augury_core.tools.tool import Tool, Toolset

if TYPE_CHECKING:
    from augury_core.auggie.replay import Setting
    from augury_core.models.acp.client import ACPClient
    from augury_core.snapshots.history import FileHistory
    from augury_core.tools.mcp.servers import McpOwner
    from augury_core.tools.settings import ToolSettings

_AUGMENT_NAMES = {
    "launch-process": ("run_command",),
    "save-file": ("write_file", "append_file"),
    "str-replace-editor": ("edit_file",),
    "view": ("read_file", "list_directory"),
}
"""A program that takes a tool from the Augment CLI means to take it from any model."""
NAME = "agent"


class AgentSetup:
    """An agent's model and workspace tools, each made at first need.

    It holds nothing of its agent, so that collecting the agent can close it.
    """

    def __init__(self, settings: ModelSettings, client: "ACPClient | None" = None) -> None:
        self.settings = settings
        self.client = client
        self._lock = threading.RLock()
        self._connected: tuple[choice.Choice, Backend, Prices] | None = None
        self._mcp: McpOwner | None = None
        if client is not None:
            self.backend()  # So that closing stops a client that the user has started.

    @property
    def choice(self) -> choice.Choice:
        """Until there is a connection, a key that is set later can still change this."""
        if self.client is not None:
            return choice.Choice(type(self.client).__name__, "acp_client= was given", True)
        return connected[0] if (connected := self._connected) else choice.resolve(self.settings)

    @property
    def prices(self) -> Prices:
        return connected[2] if (connected := self._connected) else Prices(self.settings, self.choice)

    def backend(self) -> Backend:
        with self._lock:
            if self._connected is None:
                if self.client is None:
                    self._connected = self.choice, choice.connect(self.settings), self.prices
                else:
                    from augury_core.models.acp.injected import InjectedBackend

                    self._connected = self.choice, InjectedBackend(self.client), self.prices
            return self._connected[1]

    def check_confinement(self) -> None:
        """Refuse a sandbox or a read-only agent that cannot be had."""
        sandbox = self.settings.sandbox
        if self.settings.read_only and self.client:
            raise ValidationError("An acp_client= approves its own calls. For read_only=, use model=.")
        if sandbox is False:
            return
        if not isinstance(sandbox, bool | dict):
            raise ValidationError(f"sandbox must be True, False or a mapping, not {sandbox!r:.80}.")
        if self.choice.brings_tools:
            raise ValidationError(
                "An ACP agent runs its commands itself, outside Augury's sandbox. "
                "Choose another model=, or leave sandbox= out and use the agent's own."
            )
        if not self.tools and self.settings.workspace_root is None:  # Making the tools tries bubblewrap.
            raise ValidationError("sandbox= confines commands to a folder. Give workspace_root= too.")

    @cached_property
    def tool_settings(self) -> "ToolSettings":
        from augury_core.tools.settings import SandboxSettings, ToolSettings, settings_of

        given = self.settings.sandbox
        sandbox = given if isinstance(given, bool) else settings_of(SandboxSettings, "sandbox=", given)
        blocks = {"file": {"allowed_roots": [str(self.settings.workspace_root)]}, "web": {"enabled": False}}
        return ToolSettings.model_validate(
            {**blocks, "shell": {"sandbox": sandbox}, "read_only": self.settings.read_only}
        )

    @cached_property
    def tools(self) -> dict[str, Tool]:
        root = self.settings.workspace_root
        if root is None or self.choice.brings_tools:
            return {}
        from augury_core.tools.workspace import workspace_tools

        removed = {own for name in self.settings.removed_tools for own in _AUGMENT_NAMES.get(name, (name,))}
        known = [own for names in _AUGMENT_NAMES.values() for own in names]
        if unknown := ", ".join(sorted(removed - {*known})):
            warn(f"removed_tools= has no effect for {unknown}. The workspace tools are {', '.join(known)}.")
        tools = workspace_tools(self.tool_settings, root)
        return {name: tool for name, tool in tools.items() if name not in removed}

    @cached_property
    def rules(self) -> list[str]:
        """The text of the rule files, for any model but the Augment CLI, which reads them itself."""
        if not self.settings.rules or self.client or self.choice.prefix == "auggie":
            return []
        return [Path(path).read_text(encoding="utf-8-sig", errors="replace") for path in self.settings.rules]

    async def with_mcp_tools(self, job: Job) -> Job:
        """``job``, with the tools of its MCP servers in their place."""
        if not any(isinstance(tool, Toolset) for tool in job.functions.values()):
            return job
        from augury_core.tools.mcp.servers import McpOwner

        with self._lock:
            self._mcp = self._mcp or McpOwner()
        acp = self.choice.brings_tools and self.client is None
        tools = await self._mcp.open(job.functions, self.tools, acp=acp, read_only=self.settings.read_only)
        return replace(job, functions=tools)

    def system(self, job: Job) -> str:
        return "\n\n".join(filter(None, [job.system, *self.rules]))

    def forget(self, conversation: str) -> None:
        if connected := self._connected:
            connected[1].forget(conversation)

    def close(self) -> None:
        with self._lock:
            connected, self._connected = self._connected, None
        if connected:
            connected[1].close()
        if self._mcp:
            self._mcp.close()


@dataclass(eq=False)
class ActiveRun:
    """A run that is going on."""

    job: Job
    task: asyncio.Task[Any]
    relay: ListenerRelay | None = None
    stopped: bool = False


_enclosing: ContextVar[tuple[weakref.ref[ActiveRun], ...]] = ContextVar("enclosing runs", default=())
"""Weak, since a loop or a connection that is made during a run keeps a copy of its context for life."""


def function_tools(functions: Iterable[Function | Tool], *, inline: bool) -> dict[str, Tool]:
    """``functions`` by name, each handing its real result to the listener of the run that calls it."""
    if not functions:
        return {}
    return named_apart((each, function_tool(each, inline=inline, on_result=_returned)) for each in functions)


def _returned(result: Any) -> None:
    if (active := _enclosing.get()[-1]()) and active.relay:
        active.relay.returned.append(result)


class RunExecutor:
    def __init__(
        self,
        setup: AgentSetup,
        approval: Approval = None,
        on_request: OnRequest | None = None,
        snapshots: bool = True,
    ) -> None:
        self.setup, self._snapshots = setup, snapshots
        self._files: FileHistory | None = None
        self.log = EventLog(SpillingStorage())
        self.requests = Requests(self.log)
        self.ask_by(approval, on_request)
        self.views = 0
        """How many views draw the requests, so that the notebook is not asked to."""
        self.listener: Guarded | None = None
        self.conversations = Conversations()
        self._turns: defaultdict[str, FifoLock] = defaultdict(FifoLock)
        """Runs take turns in a named conversation, from whichever thread or loop they come."""
        self.stop_also: set[Callable[[], None]] = set()
        """Called by ``stop``, for the maps that would otherwise go on to their next rows."""
        self._active: dict[str, ActiveRun] = {}
        self._recording: dict[str, list[Event]] = {}
        """The events so far of each run that may go into a recording."""
        self.log.fold(self._fold)
        self._unfollow: Callable[[], None] = lambda: None

    def ask_by(self, approval: Approval, on_request: OnRequest | None) -> None:
        """Which calls of later runs need a yes, and who is asked."""
        check_on_request(on_request)
        self._policy, self.on_request = policy_for(approval), on_request
        self.approval: Approval = dict(approval) if isinstance(approval, Mapping) else approval

    def _show(self, request: Request) -> None:
        if not self.views:
            frontend.current().attend(request)

    def listen(self, listener: Guarded | None) -> None:
        with self.log.lock:
            self._unfollow()
            if listener:
                self._unfollow = self.log.follow(self._follow)
            self.listener = listener

    async def run(self, job: Job, setting: "Setting | None" = None) -> Parsed:
        """The whole of one run. ``setting`` is fixed for a map, whose criteria may change their state."""
        task, outer = loop.current_task(), _enclosing.get()
        if job.session and any(each.session == job.session for each in self._enclosing_jobs()):
            raise ValidationError(f"A function cannot run in {job.session!r}, the session that waits for it.")
        with self.log.lock:
            active = self._active[job.id] = ActiveRun(job, task)
            turn = self._turns[job.session].turn() if job.session else nullcontext()
        _enclosing.set((*outer, weakref.ref(active)))
        try:
            async with turn:
                return await self._replay_or_work(active, setting)
        except asyncio.CancelledError:
            if active.stopped and loop.uncancel(task):
                raise RunStoppedError("The run was stopped.") from None
            raise
        finally:
            _enclosing.set(outer)
            with self.log.lock:
                del self._active[job.id]
                self._recording.pop(job.id, None)

    async def _replay_or_work(self, active: ActiveRun, setting: "Setting | None") -> Parsed:
        job = await self.setup.with_mcp_tools(active.job) if active.job.functions else active.job
        if self.listener:
            active.relay = ListenerRelay(self.listener, self.setup.tools.keys() - job.functions.keys())
        if not RECORDER.may_record:
            return await self._work(job)
        from augury_core.auggie import replay

        history = self.conversations.of(job.session).conversation.history
        recorded = replay.look_up(job, (setting or replay.Setting(job, self.setup)).identity(job, history))
        events = self._recording[job.id] = []
        parsed = replay.play(recorded.replay, job, self.log) if recorded.replay else await self._work(job)
        kept = events.copy if recorded.done_in_cell is None else RECORDER.spill.put(events)
        RECORDER.keep(recorded, self.setup.choice.model, kept)
        return parsed

    async def _work(self, job: Job) -> Parsed:
        chosen, began = self.setup.choice, time.perf_counter()
        self.log.append(
            RunStarted(
                agent=NAME,
                run=job.id,
                instruction=job.instruction,
                model=chosen.model,
                why=chosen.why,
                return_type=job.result_type.name,
                session=job.session,
                row=job.row,
            )
        )
        ending: dict[str, Any] = {}
        try:
            if job.samples == 1:
                parsed = await self._answer(job)
            else:
                ending["sample"], parsed = await self._majority(job)
            ending |= {"value": parsed.data, "explanation": parsed.explanation}
            ending |= {"agreement": parsed.agreement, "confidence": parsed.confidence}
            return parsed
        except BaseException as error:
            ending = {"error": describe(error)}
            raise
        finally:
            self.log.append(RunEnded(agent=NAME, run=job.id, seconds=time.perf_counter() - began, **ending))
            self.log.commit()

    async def _majority(self, job: Job) -> tuple[int, Parsed]:
        """The winning sample and its number, once the rest could not change it. A failed one has no vote."""
        from augury_core.results.vote import tally

        votes: list[tuple[int, Parsed]] = []
        for number in range(1, job.samples + 1):
            try:
                parsed = await self._answer(job, number)
            except (AugmentParseError, AugmentVerificationError) as error:
                self.log.append(Sampled(agent=NAME, run=job.id, number=number, error=describe(error)))
                if not votes and number == job.samples:
                    raise
            else:
                self.log.append(Sampled(agent=NAME, run=job.id, number=number, value=parsed.data))
                votes.append((number, parsed))
                vote = tally([each.value for _, each in votes], job.result_type)
            if votes and vote.lead > job.samples - number:
                break
        won, parsed = votes[vote.winner]
        return won, replace(parsed, agreement=len(vote.camps[0]) / number)

    async def _answer(self, job: Job, sample: int = 0) -> Parsed:
        history = self.conversations.running[job.id]
        conversation = history.conversation
        if history.news:
            job = replace(job, instruction=history.news + job.instruction)
        outer = ENTRUSTED.set(job.instruction)
        try:
            return await TypedRun(job, self._agent(job, conversation, sample)).result()
        finally:
            ENTRUSTED.reset(outer)
            if sample or not job.session:
                self.setup.forget(conversation.id)

    def _agent(self, job: Job, conversation: Conversation, sample: int) -> Agent:
        setup, root = self.setup, self._snapshots and self.setup.settings.workspace_root
        setup.check_confinement()  # The settings, or the default model, may have changed.
        policy = replace(self._policy, read_only=True) if setup.settings.read_only else self._policy
        return Agent(
            name=NAME,
            backend=setup.backend(),
            system=setup.system(job),
            tools={**setup.tools, **job.functions},
            approvals=Approvals(policy, self.requests, Human(self.on_request, show=self._show)),
            conversation=conversation,
            log=self.log,
            timeout=job.timeout,
            run=job.id,
            stream=job.row is None,
            params=setup.settings.params,
            prices=setup.prices,
            think=job.result_type.thinks(job.think),
            sample=sample,
            logprobs=job.confidence,
            writing=(lambda step, _: self.files().writing([root], NAME, step)) if root else unwatched,
            brings_tools=setup.choice.brings_tools,
        )

    def files(self) -> "FileHistory":
        from augury_core.snapshots.history import FileHistory

        if self.setup.settings.workspace_root is None:
            raise ValidationError("Changes are kept only in a workspace. Give the agent workspace_root=.")
        with self.log.lock:
            self._files = self._files or FileHistory(self.log)
            return self._files

    @property
    def inside_run(self) -> bool:
        """Whether the caller is a function that one of this agent's runs has called."""
        return bool(self._enclosing_jobs())

    def _enclosing_jobs(self) -> list[Job]:
        return [run.job for each in _enclosing.get() if (run := each()) and run.job.id in self._active]

    def rewind(self, session: str, runs: int) -> None:
        with self.log.lock:
            if session and masked(session) in {masked(run.job.session) for run in self._active.values()}:
                busy = f"A run is going on in the session {session!r}."
                raise ValidationError(f"{busy} Stop it, or wait for it.")
            named = self.conversations.of(session)
            left = named.conversation
            if runs >= len(named.starts):
                return
            self.log.append(Rewound(agent=NAME, session=session, runs=runs))
            self.log.commit()
            self._turns.pop(session, None)
        self.setup.forget(left.id)

    def stop(self) -> None:
        def cancel(active: ActiveRun) -> None:
            if active.job.id in self._active and not active.stopped:
                active.stopped = True
                active.task.cancel()

        for stop in list(self.stop_also):
            stop()
        for active in list(self._active.values()):
            loop.post(active.task.get_loop(), cancel, active)

    def _fold(self, event: Event) -> None:
        self.conversations.apply(event)
        if self._recording and isinstance(event, AgentEvent) and event.run in self._recording:
            self._recording[event.run].append(event)

    def _follow(self, event: Event) -> None:
        active = self._active.get(event.run) if isinstance(event, AgentEvent) else None
        if active and active.relay:
            active.relay(event)
