"""A running agent: the messages to and from it, its handshake and sessions, and when to give up on it."""

import asyncio
import concurrent.futures
import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from importlib.metadata import version
from itertools import count
from typing import Any, NamedTuple

from augury_core.errors import (
    AugmentCLIError,
    AugmentError,
    AuthenticationError,
    ContextOverflowError,
    RateLimitError,
    ValidationError,
)
from augury_core.models.acp.programs import Program
from augury_core.models.acp.session_options import Menu, read_menu
from augury_core.models.backend import JSON
from augury_core.runtime.child_process import ChildProcess
from augury_core.runtime.loop import in_thread, promise

PROTOCOL_VERSION = 1
_CANCEL_SECONDS = 5.0
_HEAD_START_SECONDS = 0.3
_MAX_LEAKED_SESSIONS = 8
_AUTH_REQUIRED, _METHOD_NOT_FOUND = -32000, -32601


class PermissionRequest(NamedTuple):
    id: int | str
    tool_call: JSON
    options: list[Any]

    def option(self, kind: str) -> str | None:
        """The id of the option of this kind, if there is one."""
        options = (each for each in self.options if isinstance(each, dict) and each.get("kind") == kind)
        return next((each.get("optionId") for each in options), None)


class RpcConnection:
    """JSON-RPC with the process, a line a message. Any thread may use it."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._lock = threading.RLock()
        self._ids = count(1)
        self._waiting: dict[int, Future[JSON]] = {}
        self.listeners: dict[str, Callable[[JSON | PermissionRequest], None]] = {}
        """Who is handed each session's updates and permission requests. They must not block."""
        self._unanswered: dict[int | str, str] = {}
        """The session of each permission request that is open."""
        self._ended = False
        with self._lock:  # The agent may speak before the assignment.
            self.process = ChildProcess(
                program.name, program.command, program.variables, self._receive, self._fail_all
            )

    def request(self, method: str, params: JSON) -> Future[JSON]:
        """The result, or an ``AugmentError``. It always comes, at the latest when the process ends."""
        response: Future[JSON] = promise()
        with self._lock:
            if self._ended:
                response.set_exception(self.process.failure())
            else:
                number = next(self._ids)
                self._waiting[number] = response
                self.send(id=number, method=method, params=params)
        return response

    def stop_listening(self, session_id: str) -> None:
        """From now on its updates are dropped, and its requests, open or new, answered as cancelled."""
        with self._lock:
            self.listeners.pop(session_id, None)
            for request_id, session in list(self._unanswered.items()):
                if session == session_id:
                    self.answer(request_id, None)

    def answer(self, request_id: int | str, option: str | None) -> None:
        """Choose an option of a permission request, or with ``None`` cancel it. The first answer counts."""
        outcome = {"outcome": "cancelled"} if option is None else {"outcome": "selected", "optionId": option}
        with self._lock:
            if self._unanswered.pop(request_id, None) is not None:
                self.send(id=request_id, result={"outcome": outcome})

    def send(self, **message: Any) -> None:
        self.process.send(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def _receive(self, line: bytes) -> None:
        try:
            message = json.loads(line.decode("utf-8-sig", errors="replace"))
        except (ValueError, RecursionError):
            return  # A banner, or a line of the agent's log.
        with self._lock:
            self._dispatch(message)

    def _dispatch(self, message: object) -> None:
        match message:
            case {"method": "session/update", "params": {"sessionId": str(session), "update": dict(update)}}:
                if listener := self.listeners.get(session):
                    listener(update)
            case {
                "id": int() | str() as request_id,
                "method": "session/request_permission",
                "params": {"sessionId": str(session), "toolCall": dict(call), "options": list(options)},
            }:
                self._unanswered[request_id] = session
                if listener := self.listeners.get(session):
                    listener(PermissionRequest(request_id, call, options))
                else:
                    self.answer(request_id, None)
            case {"id": int() | str() as request_id, "method": "session/request_permission"}:
                self.send(id=request_id, result={"outcome": {"outcome": "cancelled"}})
            case {"id": int() | str() as request_id, "method": _}:
                self.send(id=request_id, error={"code": _METHOD_NOT_FOUND, "message": "Method not found"})
            case {"id": int(number), "error": error} if error and number in self._waiting:
                self._waiting.pop(number).set_exception(self._error(error))
            case {"id": int(number), "result": result} if number in self._waiting:
                self._waiting.pop(number).set_result(result if isinstance(result, dict) else {})

    def _error(self, error: object) -> AugmentError:
        fields = error if isinstance(error, dict) else {"message": error}
        said = " ".join(str(part) for part in (fields.get("message"), fields.get("data")) if part)[:2000]
        name = self.program.name
        if fields.get("code") == _AUTH_REQUIRED or "authentication_failed" in said:
            return AuthenticationError(f"{name} is not logged in. {self.program.login} It said: {said}")
        if "rate_limit" in said:
            return RateLimitError(f"{name} is rate limited. Try again later. It said: {said}")
        if "prompt is too long" in said.lower():
            return ContextOverflowError(f"{name} cannot read this much. Send less. It said: {said}")
        return self.process.failure(f"{name} failed: {said}")

    def _fail_all(self) -> None:
        with self._lock:
            self._ended = True
            while self._waiting:
                self._waiting.popitem()[1].set_exception(self.process.failure())


class _Spare(NamedTuple):
    """A session that is opened ahead of need."""

    opening: Future[str]
    wanted: threading.Event
    files: object
    """The state of the project's files that it has read."""


class RunningAgent:
    """Making one starts the process. Any thread may use it."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.connection = RpcConnection(program)
        self.takes_images = False
        self.model_warning = ""
        self.modes = Menu("mode")
        self.warned_of_modes = False
        self._closes_sessions = self._takes_mcp_urls = False
        self._lock = threading.RLock()
        self._spare: _Spare | None = None
        self._cancelling: list[Future[None]] = []
        self._working = self._leaked = 0
        self._retired = False
        self.ready = in_thread(self._shake_hands)

    @property
    def usable(self) -> bool:
        """Whether it should be given new work."""
        return not self._retired and self.connection.process.alive

    def open_session(self, keep_spare: bool, servers: Sequence[JSON]) -> Future[str]:
        """The id of a session that has seen nothing. ``keep_spare`` opens the next one ahead of need."""

        def open_later() -> str:
            wanted.wait(delay)
            return self._new_session()

        if servers:  # A spare lacks these MCP servers, and one that had them would start them for nothing.
            return in_thread(lambda: self._new_session(servers))
        files = self.program.project_files()
        with self._lock:
            spare, self._spare = self._spare, None
            if spare:
                spare.wanted.set()
                if spare.files != files or (spare.opening.done() and spare.opening.exception()):
                    self.close_unused(spare.opening)
                    spare = None
            opening = spare.opening if spare else in_thread(self._new_session)
            if keep_spare:
                # Opening a session keeps the agent busy, so a prompt that is ready to go gets a head start.
                wanted, delay = threading.Event(), _HEAD_START_SECONDS if spare else 0
                self._spare = _Spare(in_thread(open_later), wanted, files)
            return opening

    def close_session(self, session_id: str) -> None:
        if self._closes_sessions:
            self.connection.request("session/close", {"sessionId": session_id})
        elif self.program.process_per_session:
            with self._lock:
                self._leaked += 1
                if self._leaked >= _MAX_LEAKED_SESSIONS:
                    self.retire()

    def close_unused(self, opening: Future[str]) -> None:
        """Close a session that nobody wants any more, once it is open."""

        def close(opened: Future[str]) -> None:
            if not opened.exception():
                self.close_session(opened.result())

        opening.add_done_callback(close)

    def cancel(self, session_id: str, response: Future[JSON]) -> None:
        """Cancel the turn that ``response`` would end. An agent that works on regardless is retired."""

        def see_it_through() -> None:
            if concurrent.futures.wait([response], _CANCEL_SECONDS).not_done:
                self.retire()
            time.sleep(0.05)  # For updates that trail the response.

        self.connection.send(method="session/cancel", params={"sessionId": session_id})
        with self._lock:
            self._cancelling = [each for each in self._cancelling if not each.done()]
            self._cancelling.append(in_thread(see_it_through))

    async def calm(self) -> None:
        """Return when the turns that were cancelled are over, or the agent is retired."""
        for each in list(self._cancelling):
            if not each.done():
                await asyncio.wrap_future(each)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Keeps a retired agent's process from ending under work that is in flight."""
        with self._lock:
            self._working += 1
        try:
            yield
        finally:
            with self._lock:
                self._working -= 1
                if self._retired:
                    self.retire()

    def retire(self) -> None:
        """Take no more work, and end the process as soon as it has none."""
        with self._lock:
            self._retired = True
            if not self._working:
                in_thread(self.end)

    def end(self) -> None:
        self.connection.process.end(f"{self.program.name} was stopped.")

    def _shake_hands(self) -> None:
        hello = {
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False},
            "clientInfo": {"name": "augury", "version": version("augury-nb")},
        }
        answer = self.connection.request("initialize", hello).result()
        if (spoken := answer.get("protocolVersion")) != PROTOCOL_VERSION:
            raise AugmentCLIError(
                f"{self.program.name} speaks version {spoken} of the Agent Client Protocol, "
                f"and Augury speaks version {PROTOCOL_VERSION}. Use a release of the agent that does too."
            )
        match answer:
            case {"agentCapabilities": {"promptCapabilities": {"image": True}}}:
                self.takes_images = True
        match answer:
            case {"agentCapabilities": {"sessionCapabilities": {"close": dict()}}}:
                self._closes_sessions = True
        match answer:
            case {"agentCapabilities": {"mcpCapabilities": {"http": True}}}:
                self._takes_mcp_urls = True

    def _new_session(self, servers: Sequence[JSON] = ()) -> str:
        self.ready.result()
        if not self._takes_mcp_urls and any("url" in server for server in servers):
            raise ValidationError(
                f"{self.program.name} takes no MCP server over HTTP. Name the server's tools that it may "
                "use, with tools=, and Augury will call them for it."
            )
        params: JSON = {"cwd": str(self.program.workspace), "mcpServers": list(servers)}
        if self.program.session_meta:
            params["_meta"] = self.program.session_meta
        session = self.connection.request("session/new", params).result()
        session_id = session.get("sessionId")
        if not isinstance(session_id, str):
            raise self.connection.process.failure(f"{self.program.name} opened a session that has no id.")
        self.modes = read_menu(session, "mode")
        if self.program.model:
            self._set_model(session_id, session, self.program.model)
        return session_id

    def _set_model(self, session_id: str, session: JSON, wanted: str) -> None:
        menu, told = read_menu(session, "model"), self.program.model_in_command
        model = menu.find(wanted)
        if model is None and (menu.entries or not told):
            model = None if told else menu.other_version(wanted)
            listed = ", ".join(each.id for each in menu.entries) or "none"
            self.model_warning = (
                f"{self.program.name} lists no model {wanted!r}, so it runs on "
                f"{model or 'one of its own choice'}. It lists: {listed}."
            )
        if model and model.id != menu.current:
            self.connection.request(*menu.switch(session_id, model.id)).result()
