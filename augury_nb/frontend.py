"""How IPython answers the core: who is there, how a cell waits, and what is shown."""

import sys
from contextlib import AbstractContextManager

from augury_core.frontend import Frontend
from augury_core.tools.requests import Request
from augury_nb.kernel import shell
from augury_nb.kernel.support import clicks_supported
from augury_nb.widgets.live_view import LiveView
from augury_nb.widgets.request_card import RequestView
from augury_nb.widgets.view_thread import BRIDGE


class Notebook(Frontend):
    def has_human(self) -> bool:
        return shell.has_human()

    def waiting(self, *, blocking: bool) -> AbstractContextManager[None]:
        return BRIDGE.listening()

    def show(self, subject: object) -> None:
        if isinstance(subject, Request):
            RequestView(subject).show()
        else:
            super().show(subject)

    def attend(self, subject: object) -> None:
        if not any(view.shows(subject) for view in tuple(LiveView.opened)):
            self.show(subject)
        supported, why = clicks_supported()
        if self.has_human() and not supported:
            print(why, file=sys.stderr)


NOTEBOOK = Notebook()
