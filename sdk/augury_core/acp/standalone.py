"""The ACP client that users drive themselves: one agent, one lasting conversation, text in and text out."""

import time
import warnings
from collections.abc import Mapping
from typing import Any

from typing_extensions import Self

from augury_core import frontend, loop, secrets
from augury_core.acp.client import ACPClient
from augury_core.acp.launcher import START_SECONDS, Launcher
from augury_core.acp.line import Line
from augury_core.acp.programs import Program
from augury_core.acp.session import AgentSession
from augury_core.acp.turn import Turn
from augury_core.backend import Prompt
from augury_core.events import Concern, RequestOpened
from augury_core.store.log import EventLog
from augury_core.store.subscription import Courier
from augury_core.tools.policy import Approval, policy_for
from augury_core.tools.requests import OnRequest, Requests


class StandaloneClient(ACPClient):
    """All that the presets share. A preset says only which program to run."""

    def __init__(self, listener: object, approval: Approval, on_request: OnRequest | None) -> None:
        self.listener = listener
        self.on_request = on_request
        self._policy = policy_for(approval)
        self._ttl_was_given = isinstance(approval, Mapping) and "ttl_seconds" in approval
        self._launcher = Launcher()
        self._line = Line()
        self._session: AgentSession | None = None
        self._failed_methods: set[str] = set()

    def _program(self) -> Program:
        raise NotImplementedError

    @property
    def is_running(self) -> bool:
        """Whether the agent has started, and has not ended since."""
        return self._session is not None and self._session.agent.usable

    @property
    def session_id(self) -> str | None:
        """The agent's id for the conversation, or ``None`` before ``start()``."""
        return self._session.id if self._session else None

    def start(self, timeout: float = START_SECONDS) -> None:
        """Start the agent, and open the conversation. Starting twice is a ``RuntimeError``."""
        loop.block(self.astart(timeout))

    async def astart(self, timeout: float = START_SECONDS) -> None:
        """``start``, to be awaited."""
        async with self._line.turn():
            if self.is_running:
                raise RuntimeError("Agent already started. Call stop() first, or clear_context().")
            try:
                self._session = await self._launcher.open_session(self._program, timeout)
            except BaseException:
                self.stop()
                raise

    def stop(self) -> None:
        """End the agent and its child processes. It can be started again."""
        self._session = None
        self._launcher.close()

    def send_message(self, message: str, timeout: float = 30.0) -> str:
        """The agent's reply. After ``timeout`` seconds its work is cancelled, with a ``TimeoutError``.

        >>> client.send_message("Which files are here?")
        """
        return loop.block(self.asend_message(message, timeout))

    async def asend_message(self, message: str, timeout: float = 30.0) -> str:
        """``send_message``, to be awaited."""
        async with self._line.turn():
            if self._session:
                await self._session.agent.calm()
            session = self._started()
            if not session.agent.usable:
                raise session.agent.connection.process.failure(
                    f"{session.agent.program.name} has ended, and its conversation with it. Call start()."
                )
            audience = _Audience(self)
            turn = Turn(session.agent.program.name, audience, stream=True, hide_calls=False)
            reply = await session.prompt(Prompt(message), turn, timeout)
        if text := reply.text.strip():
            audience.tell("on_agent_message", text)
        return text

    def clear_context(self) -> None:
        """Begin a new conversation, in the same process."""
        loop.block(self.aclear_context())

    async def aclear_context(self) -> None:
        """``clear_context``, to be awaited."""
        async with self._line.turn():
            old = self._session
            # Whoever clears once will clear again, so the next session is opened ahead of need.
            self._session = await self._launcher.open_session(self._program, START_SECONDS, keep_spare=True)
            if old:
                old.close()

    def cancel(self) -> None:
        """Cancel the message in flight, from any thread. Its ``send_message`` raises."""
        if session := self._session:
            session.interrupt()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _started(self) -> AgentSession:
        if self._session is None:
            raise RuntimeError("Agent not started. Call start() first, or use the client in a with block.")
        return self._session


class _Audience:
    """The ``Caller`` of a stand-alone client: its listener, its policy and its human."""

    def __init__(self, client: StandaloneClient) -> None:
        self._client = client

    def tell(self, method: str, *arguments: object) -> None:
        try:
            if hear := getattr(self._client.listener, method, None):
                hear(*arguments)
        except Exception as error:
            if method not in self._client._failed_methods:
                self._client._failed_methods.add(method)
                message = secrets.mask(f"The listener's {method} raised {error!r}.")
                warnings.warn(message, RuntimeWarning, stacklevel=1)

    def text(self, chunk: str, *, thought: bool = False) -> None:
        self.tell("on_agent_thought" if thought else "on_agent_message_chunk", chunk)

    def restart(self) -> None:
        """An ACP turn is never tried again."""

    def notice(self, text: str, *, warning: bool = False, progress: float | None = None) -> None:
        """An ACP turn gives none."""

    def tool_started(self, call_id: str, title: str, kind: str, arguments: dict[str, Any]) -> None:
        self.tell("on_tool_call", call_id, title, kind, "pending")

    def tool_finished(self, call_id: str, title: str, result: str, *, failed: bool) -> None:
        self.tell("on_tool_response", call_id, "failed" if failed else "completed", result)

    async def refusal(self, concern: Concern) -> str | None:
        policy, on_request = self._client._policy, self._client.on_request
        if not policy.asks(concern):
            return None
        in_notebook = frontend.current().has_human()
        if on_request is None and not in_notebook:
            warnings.warn(
                f"Denied {secrets.mask(concern.title)!r}, because no human is here to approve it. "
                'Give the client on_request= to decide, or approval="off" to allow everything.',
                stacklevel=1,
            )
            return "No human is here to approve it."
        ttl = None if in_notebook and not self._client._ttl_was_given else policy.ttl_seconds
        requests = Requests(EventLog())
        opened = RequestOpened(
            agent="agent",
            id=requests.next_id(),
            kind="tool",
            title=concern.title,
            detail=concern.detail,
            concern=concern,
            expires=time.time() + ttl if ttl else None,
        )
        request = requests.open[requests.log.append(opened).id]
        if on_request:
            Courier(on_request, lambda left: left.deny("The program failed to decide.", by="augury")).put(
                [request]
            )
        else:
            frontend.current().attend(request)
        settled = await requests.outcome(request)
        if settled.outcome == "approved":
            return None
        return f"The request was {settled.outcome}. {settled.text}".strip()
