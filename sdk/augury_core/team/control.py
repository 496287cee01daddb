"""Starts and stops a session's turns, for a caller on any thread."""

import asyncio
import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from augury_core import loop
from augury_core.backend import Backend
from augury_core.errors import ReplayError, SessionLockedError, StoreError, ValidationError
from augury_core.events import Phase, Reason, RequestSettled
from augury_core.team import posting, protocol, recovery
from augury_core.team.answers import AnswerType
from augury_core.team.crew import Crew
from augury_core.team.file.config import TeamConfig
from augury_core.team.humans import Humans, OnRequest
from augury_core.team.ledger import Ledger
from augury_core.team.protocol import Events
from augury_core.team.runner import Runner
from augury_core.team.state import State
from augury_core.tools.tool import Tool


@dataclass(frozen=True)
class Options:
    """What the program gives a session, and a log cannot hold."""

    answer: AnswerType
    functions: Mapping[str, list[Tool]]
    on_request: OnRequest | None = None
    background: bool = False
    read_only: bool = False


class Chat(Protocol):
    @property
    def listening(self) -> bool: ...

    def close(self) -> None: ...


class Control:
    def __init__(
        self, ledger: Ledger, options: Options, session: Any, backends: Mapping[str, Backend] | None = None
    ) -> None:
        self.humans = Humans(ledger.requests, options.on_request)
        self.chat: Chat | None = None
        self._ledger, self._options, self._session, self._backends = ledger, options, session, backends
        self._loop = None if options.background else loop.running()
        self._crew: Crew | None = None
        self._runner: Runner | None = None
        ledger.requests.record = self._settle

    @property
    def driving(self) -> bool:
        """Whether this process runs a turn, or still winds one down."""
        return self._runner is not None and not self._runner.done.done()

    async def idle(self) -> None:
        if self._runner:
            await asyncio.wrap_future(self._runner.done)

    def send(self, text: str) -> None:
        self._act(lambda state: posting.human_message(state, text))

    def resume(self) -> None:
        def events(state: State) -> Events:
            if not state.begun:
                yield from protocol.begin_session(state, first_task(state.config, None))
            elif not state.turn and not (state.ended and state.ended.reason is Reason.COMPLETED):
                yield from protocol.go_on(state)

        self._act(events)

    def stop(self) -> None:
        state = self._ledger.state
        with self._ledger.log.lock:
            if self.driving and state.turn:
                reason = Reason.COMPLETED if state.phase is Phase.COMPLETED else Reason.STOPPED
                self._ledger.record([protocol.end(state, reason)])
                self._ledger.log.commit()

    def close(self) -> None:
        """Call it when no turn runs."""
        chat, self.chat = self.chat, None
        if chat:
            chat.close()
        if self._crew:
            self._crew.close()

    def connect_chat(self) -> None:
        config = self._ledger.state.config
        if self.chat is None and (config.mirror or config.bots or config.slack):
            # By name: channels are a surface above the team, though the team's file asks for them.
            self.chat = importlib.import_module("augury_core.channels").connect(self._session)

    def _settle(self, answer: RequestSettled) -> bool:
        def events(state: State) -> Events:
            nonlocal first
            if first := answer.id in state.requests:
                if not state.turn and answer.by != "augury":
                    yield from protocol.go_on(state)
                yield from protocol.settle(state, answer)

        first = False
        self._act(events)
        return first

    def _act(self, rule: Callable[[State], Events]) -> None:
        """Apply one of the human's moves, commit it, and see that a turn that it began is driven."""
        ledger = self._ledger
        self._check_writable()
        with ledger.log.lock:
            if self.driving:
                ledger.record(rule(ledger.state))
                ledger.log.commit()
                return
            options = self._options
            self._crew = self._crew or Crew(
                ledger, self.humans, options.answer, options.functions, self._backends
            )
            ledger.claim()
            try:
                ledger.log.commit()
                self.connect_chat()
                ledger.record(recovery.recover(ledger.state))
                ledger.record(rule(ledger.state))
            finally:
                self._hand_over(self._crew)

    def _hand_over(self, crew: Crew) -> None:
        ledger = self._ledger
        try:
            ledger.log.commit()
        except StoreError as error:
            if ledger.state.turn:
                ledger.record([protocol.end(ledger.state, Reason.ERROR, str(error))])
            raise
        if ledger.state.turn:
            self._runner = Runner(ledger, crew, self.humans, self._home())
            self.humans.announce()
        else:
            ledger.release()

    def _home(self) -> asyncio.AbstractEventLoop:
        return self._loop if self._loop and self._loop.is_running() else loop.background()

    def _check_writable(self) -> None:
        start = self._ledger.start
        if start.replayed:
            raise ReplayError(
                "This session is a replay. Go on from it with session.fork(), or turn replay off."
            )
        if self._options.read_only:
            raise SessionLockedError(
                f"This only watches the session. Steer it with Session.open({start.id!r})."
            )


def first_task(config: TeamConfig, task: str | None) -> str:
    task = task or config.task or ""
    if not task.strip() and all(agent.scripted for agent in config.agents):
        return ""
    if not task.strip():
        raise ValidationError("The team has no task. Pass one to start(), or add `task:` to the team file.")
    if problem := posting.content_problem(task):
        raise ValidationError(problem)
    return task
