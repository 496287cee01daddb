"""What the running kernel knows: whether a person is there, which cell runs, and which failed last."""

import asyncio
import builtins
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from IPython.core.getipython import get_ipython

from augury_core.errors import WARNED, AugmentError

_OWN_COMMAND = re.compile(r"^%augury fix\b|\A%augury (?!ask|team).*\Z", re.M)


def kernel() -> Any:
    """The Jupyter kernel, or ``None`` in a terminal or a script."""
    return getattr(get_ipython(), "kernel", None)


def has_human() -> bool:
    """Whether a person can click now. nbconvert and nbval, which have none, forbid input.

    So does Voilà, whose page comes to life only when the last cell has ended.
    """
    return bool(getattr(kernel(), "_allow_stdin", False)) or (under_voila() and not cell_is_running())


def under_voila() -> bool:
    return kernel() is not None and "VOILA_REQUEST_URL" in os.environ


def kernel_loop() -> asyncio.AbstractEventLoop:
    """The loop that cells run on. A click is handled on another thread, and hands its work over to this."""
    loop: asyncio.AbstractEventLoop = kernel().io_loop.asyncio_loop
    return loop


def cell_request() -> dict[str, Any]:
    """The message that asked for the running cell. Empty outside a kernel."""
    get_parent = getattr(kernel(), "get_parent", None)
    return get_parent("shell") if get_parent else {}


def cell_is_running() -> bool:
    """False in a task that outlives its cell. The kernel lends ``input`` to a cell only while it runs."""
    return getattr(builtins.input, "__self__", None) is kernel()


def cell_id() -> str | None:
    """The running cell's id, which stays the same when the cell is run again."""
    return cell_request().get("metadata", {}).get("cellId") or None


def execution_id() -> str:
    """An id for this one run of the cell, in a kernel or a terminal."""
    return cell_request().get("msg_id") or str(getattr(get_ipython(), "execution_count", 0))


def replaced_cells() -> set[str]:
    """The ids of the cells whose output has just gone: the running one, and those that were deleted."""
    return set(filter(None, [cell_id(), *cell_request().get("metadata", {}).get("deletedCells", ())]))


def around_cells(before: Callable[[], object], after: Callable[[], object]) -> None:
    """Call ``before`` and ``after`` around each cell from now on."""
    shell: Any = get_ipython()
    shell.events.register("pre_run_cell", lambda info: before())
    shell.events.register("post_run_cell", lambda result: after())


@dataclass(frozen=True, eq=False)
class Cell:
    """One execution of a cell."""

    source: str = ""
    id: str | None = None
    """Stays the same when the cell is edited. A terminal and nbconvert give none."""

    @property
    def body_line(self) -> int:
        """How many lines stand above the body of a cell magic."""
        blank = self.source[: len(self.source) - len(self.source.lstrip())]
        return blank.count("\n") + 1

    def shows_result_of(self, line: str) -> bool:
        """Whether the magic with this line is the cell's last expression, whose value IPython displays."""
        lines = [text for text in self.source.splitlines() if text.strip() and not text.startswith("#")]
        if not lines:
            return False
        last = lines[0].lstrip() if lines[0].lstrip().startswith("%%") else lines[-1]
        return last.split() in (["%augury", *line.split()], ["%%augury", *line.split()])


@dataclass(frozen=True)
class CellFailure:
    source: str
    error: BaseException
    cell_id: str | None = None


class Cells:
    """Follows a shell's cells."""

    def __init__(self, shell: Any) -> None:
        self.current = Cell()
        self.on_start: Callable[[Cell], None] = lambda cell: None
        self.failure: CellFailure | None = None
        if (error := getattr(sys, "last_value", None)) is not None:
            # The extension is often loaded just to fix an error that has already happened.
            info = getattr(shell.last_execution_result, "info", None)
            failed_last = info is not None and not shell.last_execution_succeeded
            self.failure = CellFailure(getattr(info, "raw_cell", "") if failed_last else "", error)
        shell.events.register("pre_run_cell", self._starting)
        shell.events.register("post_run_cell", self._ended)

    def _starting(self, info: Any) -> None:
        self.current = Cell(info.raw_cell or "", getattr(info, "cell_id", None))
        WARNED.clear()
        self.on_start(self.current)

    def _ended(self, result: Any) -> None:
        if result is None:
            return
        error, failure = result.error_before_exec or result.error_in_exec, self.failure
        source, cell_id = result.info.raw_cell or "", getattr(result.info, "cell_id", None)
        # A mistyped or failed `%augury fix` must not take the place of the cell that it is for.
        is_own = isinstance(error, AugmentError) and _OWN_COMMAND.search(source.strip())
        if isinstance(error, Exception) and not is_own:
            self.failure = CellFailure(source, error, cell_id)
        elif failure and not error and (cell_id == failure.cell_id if cell_id else source == failure.source):
            self.failure = None
