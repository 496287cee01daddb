"""The tool run_command."""

import atexit
import codecs
import os
import selectors
import shlex
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from augury_core import secrets
from augury_core.runtime.child_process import ProcessTree
from augury_core.tools import command_guard
from augury_core.tools.arguments import tool
from augury_core.tools.sandbox import Sandbox, disarm
from augury_core.tools.settings import ShellSettings
from augury_core.tools.tool import Action, Refusal, Tool, ToolError, to_the_end

_OPERATORS = {"|", "||", "&&", "&", ">", ">>", "<", "2>&1", "2>/dev/null"}
_NO_SHELL = "\n[There is no shell, so operators were passed as arguments. For a pipe, use: sh -c '...']"
_TICK = 0.05


def shell_tool(settings: ShellSettings, folder: Path, sandbox: Sandbox | None = None, how: str = "") -> Tool:
    """``how`` describes the ``sandbox``, to the model and to the person who is asked."""
    how = how if sandbox else ""

    def run_command(command: str, timeout: float = settings.timeout_seconds) -> Action:
        arguments = _split(command)
        if timeout <= 0:
            raise ToolError("timeout is in seconds, and must be more than 0.")
        if refusal := command_guard.refusal(arguments, settings.allowed, settings.blocked):
            raise Refusal(refusal)
        # A command that was written for a shell is also judged by what it was meant to do.
        for_shell = any(word in _OPERATORS or word.endswith(";") for word in arguments[:-1])
        danger = command_guard.danger(arguments) or (command_guard.danger(command) if for_shell else None)
        seconds, cancelled = min(timeout, settings.timeout_seconds), threading.Event()

        def run() -> str:
            """On a thread of its own, so that its time-out holds while the loop is busy."""
            line, absent = sandbox.wrap(arguments, folder) if sandbox else (arguments, [])
            environment = sandbox.environment() if sandbox else secrets.environment_without_secrets()
            try:
                tree = _start(line, folder, environment)
                output = _watch(tree, seconds, _Output(settings.max_output_chars), cancelled)
            finally:
                blocked = disarm(absent)
            return output + blocked + _NO_SHELL * bool(_OPERATORS.intersection(arguments))

        concern = replace(command_guard.concern(command, danger), folder=str(folder), sandbox=how)
        writes = not (sandbox and sandbox.read_only)
        return Action(lambda: to_the_end(run, cancelled.set), concern, writes)

    description = "Run a program, with no shell." + (how and f" It is {how}, and /tmp is new each time.")
    return tool("run_command", description, run_command, command=str, timeout=float)


def _split(command: str) -> list[str]:
    if len(command) > command_guard.MAX_CHARS or "\0" in command:
        raise ToolError(f"A command has at most {command_guard.MAX_CHARS:,} characters, and no NUL.")
    try:
        arguments = shlex.split(command)
    except ValueError as error:
        raise ToolError(f"The command cannot be split into arguments: {error}.") from None
    if not arguments:
        raise ToolError("The command is empty.")
    return arguments


def _start(arguments: list[str], folder: Path, environment: dict[str, str]) -> ProcessTree:
    if not folder.is_dir():
        raise ToolError(f"Commands run in {folder}, which is not a folder (tools.shell.cwd).")
    try:
        return ProcessTree(
            arguments,
            environment | {"PWD": str(folder)},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except FileNotFoundError:
        hint = " There is no shell: use sh -c '...' for that." * (arguments[0] == "cd" or "=" in arguments[0])
        raise ToolError(f"The program {arguments[0][:80]!r} was not found.{hint}") from None
    except (OSError, UnicodeEncodeError) as error:
        raise ToolError(f"{arguments[0][:80]!r} cannot be started: {error}.") from None


class _Output:
    """Keeps the start and the end of a stream, in bounded memory."""

    def __init__(self, max_chars: int) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._max_chars = max_chars
        self._head = self._tail = ""
        self._total = 0

    def add(self, data: bytes) -> None:
        text = self._decoder.decode(data, final=not data)
        self._total += len(text)
        room = self._max_chars // 2 - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[self._max_chars // 2 - self._max_chars :]

    def __str__(self) -> str:
        if not (cut := self._total - len(self._head) - len(self._tail)):
            return self._head + self._tail
        return f"{secrets.before_cut(self._head)}\n[{cut:,} characters cut]\n{secrets.after_cut(self._tail)}"


def _watch(tree: ProcessTree, seconds: float, output: _Output, cancelled: threading.Event) -> str:
    process = tree.process
    assert process.stdout is not None
    pipe, deadline = process.stdout.fileno(), time.monotonic() + seconds
    atexit.register(tree.end)
    with process, selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)

        def read(wait: float) -> bool:
            if not selector.get_map() or not selector.select(wait):
                return False
            output.add(data := os.read(pipe, 2**16))
            if not data:
                selector.unregister(pipe)
            return bool(data)

        try:
            while process.poll() is None and not cancelled.is_set() and time.monotonic() < deadline:
                if not read(_TICK) and not selector.get_map():
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_TICK)
            code = process.poll()
        finally:
            tree.end()
            atexit.unregister(tree.end)
        # Bounded, because a child that left the tree may hold the pipe open and write for ever.
        for _ in range(32):
            if not read(0):
                break
    if code is None:
        raise ToolError(f"The command timed out after {seconds:g} seconds, and was ended.\n{output}".rstrip())
    return f"exit code {code}\n{output}".rstrip()
