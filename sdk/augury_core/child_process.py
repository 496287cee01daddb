"""A child process that talks in lines: its three pipes, and its end together with all that it started."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from queue import SimpleQueue

import psutil

from augury_core import limits, secrets
from augury_core.errors import AugmentCLIError

_STDERR_BYTES = 16_384
_GRACE_SECONDS = 2.0
_WINDOWS_FLAGS = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0) | getattr(
    subprocess, "CREATE_NO_WINDOW", 0
)


class ChildProcess:
    """Calls ``on_line`` for each line of output and then ``on_end`` once, on threads of its own.

    ``name`` is what messages call it, and ``variables`` are added to its environment.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        variables: Mapping[str, str],
        on_line: Callable[[bytes], None],
        on_end: Callable[[], None],
    ) -> None:
        self._name = name
        self._line_limit = limits.ACP_LINE_BYTES.value  # No other child writes long lines.
        self._stderr = b""
        self._why_ended = ""
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._ending = threading.RLock()  # Garbage collection may call end() from inside end().
        self._ended = False
        self.gone = False
        """True once ``end`` has run its course."""
        self._owner = os.getpid()
        self._child = _spawn(name, command, variables)
        self._readers = [_thread(self._read, on_line), _thread(self._drain)]
        _thread(self._write)
        _thread(self._watch, on_end)

    @property
    def alive(self) -> bool:
        return not self._ended and self._child.poll() is None

    def send(self, line: bytes) -> None:
        """Never blocks, even when the child has stopped reading."""
        self._outbox.put(line)

    def failure(self, what: str = "") -> AugmentCLIError:
        """Why the process is gone, or ``what`` else went wrong, with the last that it printed."""
        code = self._child.returncode
        what = what or self._why_ended or f"{self._name} exited with code {code}."
        stderr = secrets.mask(self._stderr.decode(errors="replace")).strip()[-_STDERR_BYTES // 2 :]
        last_words = f" It printed:\n{stderr[-1500:]}" if stderr else ""
        return AugmentCLIError(what + last_words, -1 if code is None else code, stderr)

    def end(self, why: str = "") -> None:
        """Return when the whole process group is gone. ``why`` is told to whoever still waits for it."""
        if os.getpid() != self._owner:
            return  # A forked copy of this program does not own the child.
        with self._ending:
            if self._ended:
                return
            self._ended, self._why_ended = True, why
            descendants = _descendants(self._child)
            self._outbox.put(None)
            _end_group(self._child, descendants)
            self.gone = True

    def _read(self, on_line: Callable[[bytes], None]) -> None:
        assert self._child.stdout
        with self._child.stdout as stdout:
            while line := stdout.readline(self._line_limit + 1):
                if len(line) > self._line_limit and not line.endswith(b"\n"):
                    self.end(limits.ACP_LINE_BYTES.refusal(f"{self._name} sent a line that"))
                    return
                on_line(line)
        try:
            self._child.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            self.end(f"{self._name} closed its output, so it can no longer answer.")

    def _drain(self) -> None:
        assert self._child.stderr
        with self._child.stderr as stderr:
            while data := os.read(stderr.fileno(), 65_536):
                self._stderr = (self._stderr + data)[-_STDERR_BYTES:]

    def _write(self) -> None:
        assert self._child.stdin
        with suppress(OSError), self._child.stdin as stdin:
            while line := self._outbox.get():
                stdin.write(line)
                stdin.flush()

    def _watch(self, on_end: Callable[[], None]) -> None:
        self._child.wait()
        self.end()
        for reader in self._readers:
            reader.join(_GRACE_SECONDS)  # Something that left the group may hold the pipe open for good.
        on_end()


def _thread(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name="augury-child", daemon=True)
    thread.start()
    return thread


def _spawn(name: str, command: Sequence[str], variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
    secrets.remember_environment()
    try:
        # In a group of its own, because Ctrl+C and a kernel's interrupt go to the whole of ours.
        return subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, **variables},
            start_new_session=True,
            creationflags=_WINDOWS_FLAGS,
        )
    except (OSError, ValueError) as error:
        raise AugmentCLIError(f"{name} could not be started: {error}.") from error


def _descendants(child: subprocess.Popen[bytes]) -> list[psutil.Process]:
    """Agents run commands in groups of their own, and do not always end them. Ask while the child lives."""
    with suppress(psutil.Error):
        return list(psutil.Process(child.pid).children(recursive=True)) if child.poll() is None else []
    return []


def _end_group(child: subprocess.Popen[bytes], descendants: list[psutil.Process]) -> None:
    if sys.platform == "win32":
        child.kill()
    else:
        give_up = time.monotonic() + _GRACE_SECONDS
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGTERM)
            try:
                while time.monotonic() < give_up:
                    time.sleep(0.01)
                    child.poll()
                    os.killpg(child.pid, 0)
            except KeyboardInterrupt:
                os.killpg(child.pid, signal.SIGKILL)
                raise
            os.killpg(child.pid, signal.SIGKILL)
    for process in descendants:
        with suppress(psutil.Error):
            process.kill()
    with suppress(subprocess.TimeoutExpired):
        child.wait(_GRACE_SECONDS)
