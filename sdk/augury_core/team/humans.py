"""Whether a session has a human, and the ``on_request`` callback that may stand for one."""

from collections.abc import Callable
from weakref import WeakSet

from augury_core import frontend
from augury_core.events import Event, RequestOpened
from augury_core.store.subscription import Courier
from augury_core.tools.requests import OnRequest, Request, Requests


class Humans:
    def __init__(self, requests: Requests, on_request: OnRequest | None) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.in_notebook = frontend.current().has_human()
        self._requests = requests
        self._surfaces: set[object] = set()
        self._told: WeakSet[Request] = WeakSet()
        self._courier = Courier(on_request, self._callback_failed) if on_request else None
        requests.log.follow(self._on_event, reads_text=False)

    def present(self) -> bool:
        return self.in_notebook or bool(self._surfaces) or self._courier is not None

    def attend(self) -> Callable[[], None]:
        surface = object()
        self._surfaces.add(surface)

        def leave() -> None:
            self._surfaces.discard(surface)
            self.on_change()

        return leave

    def announce(self) -> None:
        """Give ``on_request`` the open requests that it has not seen, also those from before a restart."""
        new = [request for request in self._requests.open.values() if request not in self._told]
        if self._courier and new:
            self._told.update(new)
            self._courier.put(request for request in new if not request.settled)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, RequestOpened):
            self.announce()

    def _callback_failed(self, request: Request) -> None:
        if request.kind != "gate":
            request.deny("The program that stands for the human failed.", by="augury")
        elif not request.settled:  # A no would only bring the next draft, so the turn ends as needs_human.
            self._courier = None
            self.on_change()
