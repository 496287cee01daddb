"""ACP sessions: opening one on an agent that is kept running, and attending to it through a prompt."""

import asyncio
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from augury_core.errors import AugmentCLIError, ModelTimeoutError, ValidationError, warn
from augury_core.events import ToolCall
from augury_core.models.acp import permissions
from augury_core.models.acp.agent import PermissionRequest, RunningAgent
from augury_core.models.acp.programs import Program
from augury_core.models.acp.session_options import asking_mode, read_menu
from augury_core.models.acp.turn import PromptTurn
from augury_core.models.backend import JSON, Allow, Decision, Deny, Prompt, Proposal, Reply
from augury_core.runtime.loop import Deadline, post

_Item = JSON | PermissionRequest | BaseException | Future[JSON]
_NO_SINGLE_YES = "The agent offered no way to allow it just once, and Augury never allows for good."
_MAX_MODE_CHANGES = 5
START_SECONDS = 30.0


class AgentSession:
    """One prompt at a time, on any loop."""

    def __init__(self, agent: RunningAgent, session_id: str) -> None:
        self.agent, self.id, self.name = agent, session_id, agent.program.name
        self._inbox: _Inbox | None = None
        has_default = any(mode.id == "default" for mode in agent.modes.entries)
        self._mode = asking_mode(agent.modes) or ("default" if has_default else None)
        """The mode in which the session is kept."""

    async def prompt(self, message: Prompt, turn: PromptTurn, timeout: float) -> Reply:
        """A time-out, a cancellation or any failure here also cancels the turn at the far end."""
        connection = self.agent.connection
        blocks = self._blocks(message)
        self._inbox = inbox = _Inbox()
        deadline = Deadline(timeout, self.name)
        response: Future[JSON] | None = None

        async def converse() -> Reply:
            nonlocal response
            # Before every prompt, because nobody hears what the agent says between two of them.
            await self._enter_mode()
            # Only now, because Gemini CLI announces its mode as if it were a part of the answer.
            connection.listeners[self.id] = inbox.post
            response = connection.request("session/prompt", {"sessionId": self.id, "prompt": blocks})
            response.add_done_callback(inbox.post)
            return await self._attend(inbox, turn, deadline)

        if turn.sink.needs_approval:
            self._warn_if_no_mode_asks()
        with self.agent.working():
            try:
                return await deadline.guard(converse())
            finally:
                self._inbox = None
                if response and not response.done():
                    self.agent.cancel(self.id, response)
                connection.stop_listening(self.id)
                turn.end()

    def interrupt(self) -> None:
        """Make the prompt in flight fail, from any thread."""
        if inbox := self._inbox:
            inbox.post(AugmentCLIError(f"The message to {self.name} was cancelled."))

    def close(self) -> None:
        self.agent.close_session(self.id)

    def _warn_if_no_mode_asks(self) -> None:
        agent, offered = self.agent, ", ".join(mode.id for mode in self.agent.modes.entries)
        if offered and not asking_mode(agent.modes) and not agent.warned_of_modes:
            agent.warned_of_modes = True
            warn(
                f"{self.name} may act unasked: none of its modes ({offered}) "
                'is known to ask first. Make it ask in its own settings, or accept this with approval="off".'
            )

    async def _enter_mode(self) -> None:
        if self._mode is None:
            return
        connection, switch = self.agent.connection, self.agent.modes.switch(self.id, self._mode)
        try:
            response = await asyncio.wrap_future(connection.request(*switch))
        except AugmentCLIError as error:
            if not connection.process.alive:
                raise
            raise self._mode_refused(error.message) from error
        if other := self._other_mode(response):
            raise self._mode_refused(f"It stayed in {other!r}.")

    def _other_mode(self, message: JSON) -> str | None:
        """The mode that an update or a response reports, unless that is the wanted one."""
        mode = message.get("currentModeId") or read_menu(message, "mode").current
        return str(mode) if self._mode and mode and mode != self._mode else None

    def _mode_refused(self, why: str) -> AugmentCLIError:
        return AugmentCLIError(
            f"{self.name} cannot be kept in the mode {self._mode!r}, and might act unasked. "
            f"{why} Allow that mode in the agent's own settings, or update the agent."
        )

    async def _restore_mode(self, other: str, changes: int, turn: PromptTurn) -> None:
        if changes > _MAX_MODE_CHANGES:
            raise self._mode_refused(f"It keeps changing to {other!r}.")
        await self._enter_mode()
        if turn.sink.needs_approval:
            warn(
                f"{self.name} changed to the mode {other!r}, and was put back into "
                f"{self._mode!r}. It may have acted unasked in between."
            )

    def _blocks(self, message: Prompt) -> list[JSON]:
        if message.images and not self.agent.takes_images:
            raise ValidationError(f"{self.name} takes no images. Use a model that does.")
        if any(each.is_pdf for each in message.images):
            raise ValidationError(f"{self.name} cannot be sent a PDF. Give it the file's path.")
        images = ({"type": "image", "mimeType": i.media_type, "data": i.base64} for i in message.images)
        return [{"type": "text", "text": message.text}, *images]

    async def _attend(self, inbox: "_Inbox", turn: PromptTurn, deadline: Deadline) -> Reply:
        def report_failure(decision: asyncio.Task[None]) -> None:
            if not decision.cancelled() and (error := decision.exception()):
                inbox.post(error)

        decisions: list[asyncio.Task[None]] = []
        mode_changes = 0
        try:
            while not isinstance(item := await inbox.get(), Future):
                if isinstance(item, PermissionRequest):
                    call = dict(turn.tool(item.tool_call))
                    decisions.append(asyncio.create_task(self._decide(item, call, turn, deadline)))
                    decisions[-1].add_done_callback(report_failure)
                elif other := self._other_mode(item):
                    mode_changes += 1
                    await self._restore_mode(other, mode_changes, turn)
                else:
                    turn.apply(item)
        finally:
            for decision in decisions:
                decision.cancel()
            await asyncio.gather(*decisions, return_exceptions=True)
        response = item.result()
        with deadline.paused(), suppress(asyncio.TimeoutError):
            await asyncio.wait_for(_trailing_updates(inbox, turn), 5)
        return turn.reply(response)

    async def _decide(
        self, request: PermissionRequest, call: JSON, turn: PromptTurn, deadline: Deadline
    ) -> None:
        describe = partial(permissions.concern, call, self.agent.program.workspace)
        concern, given = describe(), call.get("rawInput")
        title = concern.title if concern else str(call.get("title"))
        asked = ToolCall(str(call.get("toolCallId")), title, given if isinstance(given, dict) else {})
        decision: Decision = Allow(asked.arguments)
        if request.option("allow_once") is None:
            decision = Deny(_NO_SINGLE_YES)
            warn(f"Denied {title!r}. {_NO_SINGLE_YES}")
        elif concern:
            proposal = Proposal(asked, concern, lambda arguments: describe(), remote=True)
            with deadline.paused():
                decision = await turn.sink.decide(proposal)
        if isinstance(decision, Deny):
            turn.deny(title, decision.reason)
        option = request.option("allow_once" if isinstance(decision, Allow) else "reject_once")
        self.agent.connection.answer(request.id, option)


async def _trailing_updates(inbox: "_Inbox", turn: PromptTurn) -> None:
    """Some agents respond before they have sent the last of their text. Ends by timing out."""
    while True:
        wait = turn.patience() if inbox.empty() else None
        if isinstance(update := await asyncio.wait_for(inbox.get(), wait), dict):
            turn.apply(update)


class _Inbox(asyncio.Queue[_Item]):
    """Carries what the connection's thread hears, in order, to the loop that waits for it."""

    def __init__(self) -> None:
        super().__init__()
        self._reader = asyncio.get_running_loop()

    def post(self, item: _Item) -> None:
        post(self._reader, self.put_nowait, item)

    async def get(self) -> JSON | PermissionRequest | Future[JSON]:
        if isinstance(item := await super().get(), BaseException):
            raise item
        return item


class Launcher:
    """Keeps one agent running. No thread refers to it, so collecting it or its owner ends the processes."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._agents: list[RunningAgent] = []
        """The last is the present one. Before it are retired ones that still finish their work."""
        self._warned = False
        weakref.finalize(self, _end_all, self._agents)

    async def open_session(
        self, program: Callable[[], Program], timeout: float, keep_spare: bool, servers: Sequence[JSON] = ()
    ) -> AgentSession:
        """A session that has seen nothing. ``program`` is called if a process has to start."""
        for earlier in self._agents[-1:]:
            await earlier.calm()
        agent = self._present(program)
        with agent.working():
            opening = agent.open_session(keep_spare, servers)
            try:
                session_id = await Deadline(timeout, agent.program.name).guard(asyncio.wrap_future(opening))
            except BaseException as error:
                agent.close_unused(opening)
                if isinstance(error, Exception):
                    agent.retire()  # The next try starts afresh, and so sees a login that was made meanwhile.
                if isinstance(error, ModelTimeoutError):
                    slow = agent.connection.process.failure(
                        f"{agent.program.name} timed out: it did not start within {timeout:g} seconds. "
                        "Check that the command speaks ACP, or raise timeout=."
                    )
                    raise ModelTimeoutError(slow.message, stderr=slow.stderr) from None
                raise
        if agent.model_warning and not self._warned:
            self._warned = True
            warn(agent.model_warning)
        return AgentSession(agent, session_id)

    def close(self) -> None:
        _end_all(self._agents)

    def _present(self, program: Callable[[], Program]) -> RunningAgent:
        with self._lock:
            if not (self._agents and self._agents[-1].usable):
                self._agents[:] = [each for each in self._agents if not each.connection.process.gone]
                self._agents.append(RunningAgent(program()))
            return self._agents[-1]


def _end_all(agents: list[RunningAgent]) -> None:
    for agent in list(agents):
        agent.end()
