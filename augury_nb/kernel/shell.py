"""What the running kernel knows: whether a person is there, and which cell runs."""

import asyncio
import builtins
from collections.abc import Callable
from typing import Any

from IPython.core.getipython import get_ipython


def kernel() -> Any:
    """The Jupyter kernel, or ``None`` in a terminal or a script."""
    return getattr(get_ipython(), "kernel", None)


def has_human() -> bool:
    """Whether a front end with a person ran the cell. nbconvert and nbval, which have none, forbid input."""
    return bool(getattr(kernel(), "_allow_stdin", False))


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
