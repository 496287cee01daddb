"""What the core may ask of the place where it runs. A Jupyter kernel answers; a script has no one there."""

import importlib
import sys
from contextlib import AbstractContextManager, nullcontext


class Frontend:
    """The answers for a plain program. The notebook surface overrides them."""

    def has_human(self) -> bool:
        """Whether someone can see a request and click on it."""
        return False

    def execution(self) -> object:
        """Stands for the present run of a cell. ``None`` where there are no cells."""
        return None

    def cell(self) -> object:
        """Stands for the present cell, however often it is run."""
        return self.execution()

    def waiting(self) -> AbstractContextManager[None]:
        """Entered while the user's code waits for Augury, so that clicks still arrive."""
        return nullcontext()

    def show(self, subject: object) -> None:
        """Display a ``Session``, or a ``Request`` or the progress of a ``map`` that no view shows yet."""
        print(repr(subject))

    def attend(self, subject: object) -> None:
        """Make sure that a view of ``subject`` is on the screen, because the user now waits for it."""


_PLAIN = Frontend()


def current() -> Frontend:
    # By name, so that `from augury_core import Team` works in a notebook while the core needs no IPython.
    ipython = sys.modules.get("IPython")
    if ipython is None or ipython.get_ipython() is None:
        return _PLAIN
    notebook: Frontend = importlib.import_module("augury_nb.frontend").NOTEBOOK
    return notebook
