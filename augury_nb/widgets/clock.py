"""Keeps the elapsed time of a view moving while no event arrives."""

import threading
from collections.abc import Callable


def every_second(callback: Callable[[], object]) -> Callable[[], None]:
    """Call ``callback`` each second, on a thread of its own. Returns the way to stop."""
    over = threading.Event()

    def tick() -> None:
        while not over.wait(1):
            callback()

    threading.Thread(target=tick, name="augury-clock", daemon=True).start()
    return over.set
