"""One turn of a session, in the order in which it happens: news, who is due, each step, and the end."""

import asyncio
import time
from collections import Counter
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any

from augury_core import events as ev
from augury_core.approval.requests import is_overdue
from augury_core.approval.service import NO_HUMAN, Human
from augury_core.errors import AugmentError, ContextOverflowError, PermissionDeniedError, StoreError
from augury_core.events import Phase, Reason
from augury_core.models.backend import Prompt, Reply
from augury_core.runtime import loop
from augury_core.step.compaction import compact
from augury_core.step.conversation import size
from augury_core.step.step import Agent
from augury_core.team.engine.agents import TeamAgents
from augury_core.team.engine.replay import TurnRecorder
from augury_core.team.engine.store import SessionStore
from augury_core.team.rules import gates, panel, posting, prompts, schedule

_OVERFLOWS = 4
"""How often running a conversation is cut to a third before its model counts as too small."""
_STARTS = 4
"""How many steps begin in one pass of the loop. A large team's would else all be prepared before the first
is sent. Their replies would come back in one heap, where each waits for all the others, at every step."""
_NEWS = (ev.MailSent, ev.RequestOpened, ev.RequestSettled)
"""Of an agent's events, those that cannot wait for the end of its step."""
_RUNNING: set["TurnScheduler"] = set()
"""A loop holds its tasks weakly, and a session must run on when its user keeps no reference."""


class TurnScheduler:
    """Runs the turn that the log has open, and gives up the right to write when it is over.

    All that it must know is in the log, so a new one goes on where a killed one stopped.
    """

    def __init__(
        self,
        store: SessionStore,
        team: TeamAgents,
        human: Human,
        recorder: TurnRecorder,
        home: asyncio.AbstractEventLoop,
    ) -> None:
        self.loop = home
        self.done: Future[None] = loop.promise()
        self._store, self._state, self._team = store, store.state, team
        self._human, self._recorder = human, recorder
        self._compact = store.state.config.session.checkpoint.compact
        self._news = asyncio.Event()
        self._steps: dict[str, asyncio.Task[None]] = {}
        self._late_calls: dict[str, asyncio.Task[None]] = {}
        self._overflows: Counter[str] = Counter()
        self._starting = asyncio.Semaphore(_STARTS)
        self._abandon = False
        self._unfollow = store.log.follow(self._on_event, reads_text=False)
        _RUNNING.add(self)
        if loop.running() is home:
            self._launch()
        else:
            home.call_soon_threadsafe(self._launch)

    def _launch(self) -> None:
        self._main = self.loop.create_task(self._run())
        self._main.add_done_callback(lambda task: self.give_up())

    async def _run(self) -> None:
        """Look at the state after each piece of news, until the turn has ended and no work is in flight."""
        try:
            while True:
                with self._store.log.lock:
                    self._news.clear()
                    if self._state.turn and not self._abandon:
                        self._advance()
                    if not self._state.turn and not self._in_flight:
                        self._finish()
                        return
                if self._abandon:
                    self._abandon = False
                    await self._cancel_all()
                    continue
                due = self._next_deadline()
                alarm = self.loop.call_later(due - time.time(), self._news.set) if due else None
                await self._news.wait()
                if alarm:
                    alarm.cancel()
        except Exception as error:
            self._fail(error)
            raise
        finally:
            if not self.loop.is_closed():
                await self._cancel_all()

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, _NEWS) or not isinstance(event, ev.AgentEvent):
            self._abandon |= isinstance(event, ev.TurnEnded)
            self.wake()

    def wake(self) -> None:
        if loop.running() is self.loop:
            self._news.set()
        else:
            loop.post(self.loop, self._news.set)

    def _next_deadline(self) -> float | None:
        with self._store.log.lock:
            turn, seconds = self._state.turn, self._state.config.budget.seconds
            times = [request.expires for request in self._state.requests.values() if request.expires]
            seconds = 0 if self._state.phase is Phase.COMPLETED else seconds
            return min([*times, turn.started + seconds] if turn and seconds else times, default=None)

    def _advance(self) -> None:
        """Start the work that is due. With none due or in flight, the rules say what follows."""
        state = self._state
        assert state.turn is not None
        if state.phase is Phase.COMPLETED:
            for step in self._steps.values():
                step.cancel()
        elif 0 < (seconds := state.config.budget.seconds) <= time.time() - state.turn.started:
            detail = f"The turn used its {seconds:g} seconds. Resume, or raise budget.seconds."
            self._end(Reason.BUDGET, detail)
            return
        self._tend_requests()
        if not self._team.ready:
            if not self._late_calls:
                self._spawn(self._late_calls, "servers", self._start_servers())
            return
        due = schedule.due(state, self._steps)
        spent = schedule.spent(state) if due else None
        for name in () if spent else due:
            self._spawn(self._steps, name, self._work(self._team.agents[name]))
        if not self._in_flight:
            human, program = self._human.present(), self._human.is_program
            count = partial(panel.count, state, self._team.answer, program)
            parked = schedule.when_all_parked(state, human=human, program=program, count_panel=count)
            self._store.record([spent] if spent else parked)

    def _tend_requests(self) -> None:
        state = self._state
        for request in list(state.requests.values()):
            if is_overdue(request):
                self._store.record(gates.settle(state, gates.decision(request, "expired")))
            elif request.kind == "tool" and request.call is None and not self._human.present():
                # An ACP agent's step waits for this one, so the turn could not end as needs_human.
                self._store.record(gates.settle(state, gates.decision(request, "denied", NO_HUMAN)))
        for request in self._state.approved.values():
            if request.id not in self._late_calls and self._team.ready:
                agent = self._team.agents[request.agent]
                self._spawn(self._late_calls, request.id, agent.run_approved(request))

    def _spawn(self, tasks: dict[str, asyncio.Task[None]], key: str, work: Coroutine[Any, Any, None]) -> None:
        def done(task: asyncio.Task[None]) -> None:
            del tasks[key]
            self._news.set()
            if not task.cancelled() and isinstance(error := task.exception(), Exception):
                self._fail(error)

        tasks[key] = self.loop.create_task(work)
        tasks[key].add_done_callback(done)

    async def _start_servers(self) -> None:
        try:
            await self._team.start_servers()
        except Exception as error:
            self._end(Reason.ERROR, str(error) or repr(error))

    async def _work(self, agent: Agent) -> None:
        """One agent's step, or the calls that a crash left open. An error fails this agent alone."""
        await self._starting.acquire()
        self.loop.call_soon(self._starting.release)  # Its place is taken for this pass alone.
        try:
            if agent.conversation.open_calls:
                await agent.run_open_calls()
            else:
                await self._step(agent)
            if self._state.turn:  # The gate may have waited for this reply's calls.
                self._store.record(gates.review_gate(self._state))
        except StoreError:
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, AugmentError) else f"{type(error).__name__}: {error}"
            self._store.record(gates.fail(self._state, agent.name, cause))

    async def _step(self, agent: Agent) -> None:
        state, settings = self._state, self._compact
        is_long = settings.enabled and agent.conversation.chars > settings.soft_limit_chars
        if is_long and self._may_step(agent):
            by_model = settings.llm_summary and agent.name not in state.scripted
            tail = min(settings.keep_tail_chars, settings.soft_limit_chars // 2)
            await self._shorten(agent, tail, by_model=by_model)
        with self._store.log.lock:
            if not self._may_step(agent):
                return
            history = agent.conversation.history
            owes_reply = history and not isinstance(history[-1], Reply)
            alone = self._team.alone(agent.name)
            mail = (prompts.bare_prompt if alone else prompts.next_prompt)(state, agent.name)
            if prompt := mail or ("" if owes_reply else "(augury) Go on."):
                agent.tell(prompt)
            moves = [] if alone else self._team.moves(agent.name)
        try:
            reply = await (alone.step(self._team.answer.asked.answer) if alone else agent.step(moves=moves))
            self._overflows[agent.name] = 0
            if alone and not reply.tool_calls:
                self._store.record(panel.own_answer(state, reply, self._team.answer))
            elif not reply.tool_calls:
                self._store.record(posting.plain_reply(state, reply, partial(_send, agent)))
        except PermissionDeniedError:
            pass  # An ACP agent that falls silent after a denial has not failed.
        except ContextOverflowError:
            self._overflows[agent.name] += 1
            may_shrink = settings.enabled and self._overflows[agent.name] <= _OVERFLOWS
            if not (may_shrink and await self._shrink(agent)):
                raise

    def _may_step(self, agent: Agent) -> bool:
        """Asked again just before each call, since other steps begin between the decision and the call."""
        state = self._state
        return bool(state.turn) and not schedule.spent(state) and schedule.wants_step(state, agent.name)

    async def _shrink(self, agent: Agent) -> bool:
        """Cut the conversation to a third. Unread mail goes only when nothing else can."""
        history = agent.conversation.history
        unread = list(takewhile(lambda entry: isinstance(entry, Prompt), reversed(history)))
        third = min(self._compact.keep_tail_chars, agent.conversation.chars // 3)
        first = max(third, sum(map(size, unread))) if self._overflows[agent.name] == 1 else third
        return await self._shorten(agent, first) or await self._shorten(agent, third)

    async def _shorten(self, agent: Agent, chars: int, *, by_model: bool = False) -> bool:
        brief, entries = gates.brief(self._state), self._compact.keep_tail_messages
        return await compact(agent, brief, chars=chars, entries=entries, by_model=by_model)

    def _fail(self, error: Exception) -> None:
        if isinstance(error, StoreError):
            self._store.halt(error)
        else:
            self._end(Reason.ERROR, f"Augury itself failed, with {error!r}. Please report this.")

    def _end(self, reason: Reason, detail: str) -> None:
        with self._store.log.lock:
            if self._state.turn:
                self._store.record([gates.end(self._state, reason, detail)])

    @property
    def _in_flight(self) -> list[asyncio.Task[None]]:
        return [*self._steps.values(), *self._late_calls.values()]

    async def _cancel_all(self) -> None:
        if tasks := self._in_flight:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def give_up(self) -> None:
        """End the turn, if it is not over, because nothing will run on its loop again."""
        with self._store.log.lock:
            if not self.done.done():
                self._end(Reason.STOPPED, "Its event loop was shut down. Resume the session to go on.")
                self._finish()

    def _finish(self) -> None:
        with self._store.log.lock:
            self._unfollow()
            _RUNNING.discard(self)
            with suppress(StoreError):  # The turn's end says so, and the next turn tries the commit again.
                self._store.commit()
                self._store.release()
                self._recorder.turn_ended()
            self.done.set_result(None)


def _send(agent: Agent, thread: str, content: str) -> None:
    agent.tools["send_message"].prepare({"thread": thread, "content": content})
