"""One life of an MCP server, on the official SDK. It runs on the background loop, so any loop may call."""

import asyncio
import atexit
import contextvars
import json
import math
import os
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future, InvalidStateError
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from augury_core import secrets
from augury_core.errors import AugmentCLIError
from augury_core.events import Image
from augury_core.runtime import limits, loop
from augury_core.runtime.child_process import ChildProcess
from augury_core.tools.mcp.config import McpConfig
from augury_core.tools.tool import Illustrated, ToolError

_UNKNOWN = "Its outcome is unknown: check before you repeat it."
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MAX_PICTURE_BYTES = 5 * 2**20


class McpConnection:
    """Making one starts the server. ``tools`` then gets its tools, or why it did not start."""

    def __init__(self, name: str, config: McpConfig, folder: Path) -> None:
        self._name, self._config, self._loop = f"The MCP server {name}", config, loop.background()
        self.tools: Future[list[types.Tool]] = loop.promise()
        self._over, self._status = False, ""
        self._process = self._spawn(folder / os.path.expanduser(config.cwd)) if config.command else None
        # In an empty context, or it would keep alive the run that happened to need it first.
        self._held = contextvars.Context().run(asyncio.run_coroutine_threadsafe, self._hold(), self._loop)

    @property
    def usable(self) -> bool:
        forked = self._loop is not loop.background()
        return not (self._over or forked) and (self._process is None or self._process.alive)

    def close(self) -> None:
        """Return when the server's processes are gone."""
        self._fail(AugmentCLIError(f"{self._name} was stopped."))
        self._held.cancel()
        if self._process:
            self._process.end(f"{self._name} was stopped.")

    async def call(self, tool: str, arguments: dict[str, Any]) -> str:
        """Sends the call once. A time-out, or cancelling this, tells the server to stop."""
        await asyncio.wrap_future(self.tools)
        sent = asyncio.run_coroutine_threadsafe(self._call(tool, arguments), self._loop)
        return _text(await asyncio.wrap_future(sent))

    async def _call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            with anyio.fail_after(self._config.timeout):
                return await self._client.call_tool(tool, arguments)
        except TimeoutError:
            late = f"{self._name} did not answer within its timeout of {self._config.timeout:g} seconds."
            raise ToolError(f"{late} The call was cancelled. {_UNKNOWN}") from None
        except Exception as error:
            if self.usable and not (isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED):
                raise ToolError(f"{self._name} failed the call: {error}") from None
            self._over = True
            cause = self._process.failure() if self._process else f"{self._name} was lost: {error}."
            raise ToolError(
                f"The call was cut off. {_UNKNOWN} A later call connects again. {cause}"
            ) from None

    async def _hold(self) -> None:
        def finish() -> None:
            """Before the background loop closes the SDK's generators, which only this task may do."""
            self.close()
            if os.getpid() == owner:
                ended.wait(2)

        ended, owner = threading.Event(), os.getpid()
        atexit.register(finish)
        try:
            with anyio.fail_after(self._config.start_timeout) as limit:
                async with Client(
                    self._stdio() if self._process else self._http(), cache=None
                ) as self._client:
                    page = await self._client.list_tools()
                    tools = list(page.tools)
                    while page.next_cursor:
                        page = await self._client.list_tools(cursor=page.next_cursor)
                        tools += page.tools
                    limit.deadline = math.inf
                    self.tools.set_result(tools)
                    await anyio.sleep_forever()
        except Exception as error:
            self._fail(self._failure(error))
            loop.in_thread(self.close)
        finally:
            atexit.unregister(finish)
            ended.set()

    def _fail(self, failure: AugmentCLIError) -> None:
        self._over, failure.fault = True, "setup"
        with suppress(InvalidStateError):
            self.tools.set_exception(failure)

    def _failure(self, error: Exception) -> AugmentCLIError:
        while inner := getattr(error, "exceptions", None):
            error = inner[0]
        cause = f"{self._status or error or type(error).__name__}. Check {self._config.shown}."
        if isinstance(error, TimeoutError):
            seconds = self._config.start_timeout
            cause = f"no answer in {seconds:g} seconds. Check that it speaks MCP, or raise start_timeout."
        elif self._process and not self._process.alive:
            cause = f"{self._config.shown} exited."
        what = f"{self._name} did not start: {cause}"
        return self._process.failure(what) if self._process else AugmentCLIError(what)

    def _spawn(self, folder: Path) -> ChildProcess:
        """As Augury's other children, so that its stderr is kept and it ends with all that it started."""
        config, inherited = self._config, secrets.environment_without_secrets()
        command = [config.program(folder), *config.args]
        heard, self._incoming = anyio.create_memory_object_stream[SessionMessage | Exception](math.inf)

        def on_line(line: bytes) -> None:
            with suppress(ValueError):  # Servers print banners there.
                self._loop.call_soon_threadsafe(put, types.jsonrpc_message_adapter.validate_json(line))

        def put(message: types.JSONRPCMessage) -> None:
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                heard.send_nowait(SessionMessage(message))

        def on_end() -> None:
            self._loop.call_soon_threadsafe(heard.close)

        return ChildProcess(
            self._name, command, config.env, on_line, on_end, inherited=inherited, folder=folder
        )

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        async def send_all() -> None:
            async for each in queued:
                assert self._process
                self._process.send(
                    each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
                )

        outgoing, queued = anyio.create_memory_object_stream[SessionMessage](math.inf)
        async with self._incoming, outgoing, queued, anyio.create_task_group() as tasks:
            tasks.start_soon(send_all)
            yield self._incoming, outgoing
            tasks.cancel_scope.cancel()

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        async def note(response: httpx2.Response) -> None:
            """The SDK's errors leave out the status. A restarted server no longer has the session."""
            if response.request.method == "POST":
                self._status = f"HTTP {response.status_code} {response.reason_phrase}" * response.is_error
                self._over |= (
                    response.status_code in (400, 404) and "mcp-session-id" in response.request.headers
                )

        config, most = self._config, limits.REPLY_BYTES.value
        async with (
            httpx2.AsyncClient(
                headers=config.headers, timeout=None, event_hooks={"response": [note]}
            ) as http,
            streamable_http_client(config.url, http_client=http, max_sse_event_size=most) as streams,
        ):
            yield streams


def _text(result: types.CallToolResult) -> str:
    parts, images = [], []
    for block in (each.model_dump(by_alias=True) for each in result.content):
        content = block.get("resource", block)
        kind, encoded = content.get("mimeType"), content.get("data") or content.get("blob") or ""
        if block["type"] == "resource_link":
            parts.append(f"[A link to {block['name']}: {block['uri']}]")
        elif "text" in content:
            parts.append(content["text"])
        elif kind in _PICTURES and 0 < len(encoded) <= _MAX_PICTURE_BYTES:
            images.append(Image(kind, encoded))
            parts.append(f"[A picture ({kind}). If none is attached, you cannot be shown it.]")
        else:
            what = block["type"].replace("resource", "binary file")
            parts.append(f"[The result's {what} ({kind}) is left out: its type or size cannot be shown.]")
    # A server should repeat its structured result as text, but some give only a remark.
    if (data := result.structured_content) is not None and not _repeats(data, parts, result):
        parts.append(json.dumps(data, ensure_ascii=False))
    if result.is_error:
        raise ToolError(
            "\n".join(parts)[: limits.MESSAGE_BYTES.value] or "The tool failed, and gave no reason."
        )
    text = Illustrated("\n".join(parts) or "The call succeeded, and gave no result.")
    text.images = tuple(images)
    return text


def _repeats(data: Any, parts: list[str], result: types.CallToolResult) -> bool:
    """Whether ``data`` is one of the texts as JSON, or only wraps the content in an object."""
    said: list[Any] = [
        *parts,
        parts,
        [each.model_dump(by_alias=True, exclude_none=True) for each in result.content],
    ]
    for part in parts:
        with suppress(ValueError, RecursionError):
            said.append(json.loads(part))
    return data in said or (isinstance(data, dict) and len(data) == 1 and next(iter(data.values())) in said)
