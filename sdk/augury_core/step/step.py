"""The one step: call the model, run its tools, emit events."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from augury_core import events as ev
from augury_core.approval.requests import spelled
from augury_core.approval.service import Approvals, confirm
from augury_core.errors import AugmentError
from augury_core.events import Concern, Image, Replied, RequestOpened, ToolCall, ToolStatus
from augury_core.models.backend import Allow, Backend, Decision, Deny, Later, ModelRequest, Proposal, Reply
from augury_core.models.prices import Prices
from augury_core.results.schemas import OutputSchema
from augury_core.secrets import mask_so_far
from augury_core.step.conversation import Conversation, size
from augury_core.step.sent import fixed_parts, schema_part
from augury_core.store.log import EventLog
from augury_core.tools.tool import Action, Illustrated, Refusal, Tool, ToolError, ToolSpec

UNKNOWN_OUTCOME = (
    "This call was interrupted after it began. Its outcome is unknown: check before you repeat it."
)
_EDITED = "The human edited this call, and yours did not run. This is the result for the arguments"
_PENDING = (
    "pending_approval: the human is asked. Work on; the result will come as mail. Do not repeat the call."
)


class _Ending(NamedTuple):
    status: ToolStatus
    result: str
    images: tuple[Image, ...] = ()


_UNKNOWN = _Ending("unknown", UNKNOWN_OUTCOME)


def unwatched(step: int, declared: bool) -> AbstractAsyncContextManager[object]:
    """An agent's ``writing``, where no snapshot is taken."""
    return nullcontext()


class Move(NamedTuple):
    """One legal move, spelled for a model that is held to a schema, and the tool call that it stands for."""

    spec: ToolSpec
    as_call: Callable[[ToolCall], ToolCall] = lambda call: call


@dataclass
class Agent:
    """A model with its tools. Its owner folds the log's events for it into ``conversation``."""

    name: str
    backend: Backend
    system: str
    tools: Mapping[str, Tool]
    approvals: Approvals
    conversation: Conversation
    log: EventLog
    timeout: float = 180
    run: str = ""
    stream: bool = True
    params: Mapping[str, Any] = field(default_factory=dict)
    """Those that ``backend`` adds to each call."""
    prices: Prices | None = None
    """``None`` where no model is at work."""
    think: bool = False
    sample: int = 0
    logprobs: bool = False
    """These three are as in ``ModelRequest``."""
    writing: Callable[[int, bool], AbstractAsyncContextManager[object]] = unwatched
    """Entered around whatever may change a file, with its step and whether it is declared to."""
    brings_tools: bool = False
    """Whether the model call itself may, as an ACP agent's does."""

    def __post_init__(self) -> None:
        self._specs = tuple(tool.spec for tool in self.tools.values())
        self._how: dict[str, Any] = {"think": self.think, "sample": self.sample, "logprobs": self.logprobs}
        self._fixed_parts = fixed_parts(self.system, self.params, self._specs, **self._how)

    def _newly_sent(self, output: OutputSchema | None, moves: Sequence[Move]) -> dict[str, str]:
        names = " ".join([move.spec.name for move in moves])
        parts = self._fixed_parts | {"schema": schema_part(output), "moves": names}
        if self.run == ev.SUMMARY_RUN:  # No other event holds its prompt.
            parts["prompt"] = self.conversation.history[0].text
        before = self.conversation.sent
        return {name: part for name, part in parts.items() if part != before.get(name, "")}

    def where(self, step: int) -> dict[str, Any]:
        """The fields that place an event in this agent's step."""
        return {"agent": self.name, "run": self.run, "step": step}

    def tell(
        self, text: str, images: tuple[Image, ...] = (), examples: tuple[tuple[str, str], ...] = ()
    ) -> None:
        self.log.append(
            ev.Prompted(agent=self.name, run=self.run, text=text, images=images, examples=examples)
        )

    async def step(self, output: OutputSchema | None = None, moves: Sequence[Move] = ()) -> Replied:
        """Call the model once, and run the tools that it asks for."""
        model, began = self.backend.name, time.perf_counter()
        sent = self._newly_sent(output, moves)
        step = self.log.append(ev.StepStarted(agent=self.name, run=self.run, model=model, sent=sent)).seq
        request = ModelRequest(
            system=self.system,
            history=tuple(self.conversation.history),
            conversation=self.conversation.id,
            timeout=self.timeout,
            tools=self._specs,
            answer=output,
            moves=[move.spec for move in moves],
            stream=self.stream and bool(self.log.text_readers),
            **self._how,
        )
        sink = _StepSink(self, self.where(step))
        try:
            async with self.writing(step, True) if self.brings_tools else nullcontext():
                reply = await self.backend.complete(request, sink)
        except BaseException as error:
            cancelled = not isinstance(error, Exception)
            text = "Cancelled." if cancelled else str(error) or repr(error)
            used = error.usage if isinstance(error, AugmentError) else None
            used = self.prices.charged(Reply(usage=used)) if used and self.prices else used
            self.log.append(ev.StepFailed(**self.where(step), error=text, cancelled=cancelled, usage=used))
            raise
        sink.flush()
        as_call = {move.spec.name: move.as_call for move in moves}
        calls = [as_call[c.name](c) if c.name in as_call and not c.problem else c for c in reply.tool_calls]
        if reply.truncated and calls:
            calls[-1] = replace(calls[-1], problem="A token limit cut this call short. Send a shorter one.")
        usage = self.prices.charged(reply) if self.prices else reply.usage
        replied = self.log.append(
            Replied(
                **self.where(step),
                model=model,
                text=reply.text,
                thought=reply.thought,
                tool_calls=tuple(calls),
                seconds=time.perf_counter() - began,
                usage=usage,
                guessed_tokens=0 if usage.total_tokens else self._characters(reply) // 4,
                truncated=reply.truncated,
                extra=reply.extra,
                served_model=reply.served_model,
                retries=reply.retries,
                confidence=_confidence(reply, output) if self.logprobs and reply.logprobs else None,
            )
        )
        await self.run_open_calls()
        return replied

    def _characters(self, reply: Reply) -> int:
        """Of the call that gave ``reply``. A script is sent nothing but its conversation."""
        fixed = sum(map(len, self.conversation.sent.values())) if self.prices else 0
        return fixed + self.conversation.chars + size(reply) + len(reply.thought)

    async def run_open_calls(self) -> None:
        """Give each call of the last reply a result, in order. One that had begun is never run again."""
        open_calls = self.conversation.open_calls
        try:
            while open_calls:
                first = open_calls[0]
                ending = _UNKNOWN if first.begun else await self._run(first.call, first.step)
                self._finish(first.call, first.step, ending)
        except BaseException:
            # Providers refuse a history in which a call lacks its result.
            for left in list(open_calls):
                ending = _UNKNOWN if left.begun else _Ending("failed", "Cancelled before it ran.")
                self._finish(left.call, left.step, ending)
            raise

    async def run_approved(self, request: RequestOpened) -> None:
        """Run the call that the human has now approved."""
        assert request.call is not None
        ending = _UNKNOWN
        try:
            ending = await self._run(request.call, request.step, request)
        finally:
            self._finish(request.call, request.step, ending, request.id)

    async def _run(self, call: ToolCall, step: int, approved: RequestOpened | None = None) -> _Ending:
        where, request = self.where(step), approved.id if approved else ""
        arguments = self.approvals.requests.grants.edits.get(request, call.arguments)
        started = partial(ev.ToolStarted, **where, call_id=call.id, name=call.name, request=request)
        self.log.append(started(arguments=arguments))
        action = self._prepare(call)
        if isinstance(action, _Ending):
            return action

        def recheck(arguments: dict[str, Any]) -> Concern | None:
            nonlocal action
            if isinstance(fresh := self._prepare(replace(call, arguments=arguments)), _Ending):
                return None  # What can no longer be prepared has changed too.
            action = fresh
            return fresh.concern

        decision: Decision = Allow(call.arguments)
        if approved:
            decision = confirm(approved.concern, action.concern, arguments)
        elif action.concern:
            decision = await self.approvals.decide(Proposal(call, action.concern, recheck), **where)
        match decision:
            case Deny(reason, status):
                return _Ending(status, reason)
            case Later():
                return _Ending("pending_approval", _PENDING)
            case Allow(edited) if edited is not call.arguments:
                if not approved:
                    self.log.append(started(arguments=edited))
                # The human wrote it, so it needs no second yes. What the tool refuses stays refused.
                ending = await self._perform(self._prepare(replace(call, arguments=edited)), step)
                return ending._replace(result=f"{_EDITED} {spelled(edited)}\n{ending.result}")
        return await self._perform(action, step)

    def _prepare(self, call: ToolCall) -> Action | _Ending:
        if call.problem or call.name not in self.tools:
            names = ", ".join(self.tools) or "none"
            return _Ending("failed", call.problem or f"There is no tool {call.name!r}. Tools: {names}.")
        try:
            prepared = self.tools[call.name].prepare(call.arguments)
        except Exception as error:
            return _failure(error)
        return _Ending("completed", prepared) if isinstance(prepared, str) else prepared

    async def _perform(self, action: Action | _Ending, step: int) -> _Ending:
        if isinstance(action, _Ending):
            return action
        await self.log.committed()
        try:
            async with nullcontext() if action.writes is False else self.writing(step, bool(action.writes)):
                result = await action.run()
        except Exception as error:
            return _failure(error)
        return _Ending("completed", str(result), result.images if isinstance(result, Illustrated) else ())

    def _finish(self, call: ToolCall, step: int, ending: _Ending, request: str = "") -> None:
        fields = self.where(step) | ending._asdict()
        self.log.append(ev.ToolFinished(**fields, call_id=call.id, name=call.name, request=request))


def _confidence(reply: Reply, output: OutputSchema | None) -> float:
    from augury_core.results.confidence import confidence

    return confidence(reply.logprobs, output.schema if output else None)


def _failure(error: Exception) -> _Ending:
    text = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
    return _Ending("refused" if isinstance(error, Refusal) else "failed", text)


@dataclass(eq=False, repr=False)
class _StepSink:
    """Turns what a back end reports during one step into events."""

    agent: Agent
    where: dict[str, Any]
    held: dict[bool, str] = field(default_factory=dict)
    """The end of the thought and of the text, where the next chunk may complete a secret."""

    def text(self, chunk: str, *, thought: bool = False) -> None:
        if self.agent.log.text_readers:
            if not thought:
                self._stream(self.held.pop(True, ""), thought=True)
            shown, self.held[thought] = mask_so_far(self.held.get(thought, "") + chunk)
            self._stream(shown, thought)

    def flush(self) -> None:
        for thought, text in self.held.items():
            self._stream(text, thought)

    def _stream(self, text: str, thought: bool) -> None:
        if text:
            self.agent.log.append(ev.TextStreamed(**self.where, text=text, thought=thought))

    def restart(self) -> None:
        self.held.clear()
        self.agent.log.append(ev.TextStreamed(**self.where, text="", restart=True))

    def notice(self, text: str, *, warning: bool = False, progress: float | None = None) -> None:
        self.agent.log.append(ev.Notice(text=text, run=self.agent.run, warning=warning, progress=progress))

    def tool_started(self, call_id: str, title: str, kind: str, arguments: dict[str, Any]) -> None:
        kind = kind or "other"
        self.agent.log.append(
            ev.ToolStarted(**self.where, call_id=call_id, name=title, arguments=arguments, remote_kind=kind)
        )

    def tool_finished(self, call_id: str, title: str, result: str, *, failed: bool) -> None:
        status: ToolStatus = "failed" if failed else "completed"
        self.agent.log.append(
            ev.ToolFinished(
                **self.where, call_id=call_id, name=title, status=status, result=result, remote=True
            )
        )

    @property
    def needs_approval(self) -> bool:
        return not self.agent.approvals.policy.bypass or self.agent.approvals.policy.read_only

    async def decide(self, proposal: Proposal) -> Decision:
        return await self.agent.approvals.decide(proposal, **self.where)
