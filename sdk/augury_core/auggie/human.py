"""Brings a run's requests to whoever can decide them."""

import asyncio
import contextvars
import inspect
import threading
import warnings
from collections.abc import Awaitable, Mapping
from dataclasses import replace

from augury_core import frontend, secrets
from augury_core.agent.approvals import Approvals
from augury_core.errors import ValidationError
from augury_core.tools.policy import Approval, policy_for
from augury_core.tools.requests import OnRequest, Request, Requests


class Human:
    """``on_request`` if it is given, and else the buttons of a notebook."""

    def __init__(self, requests: Requests, approval: Approval, on_request: OnRequest | None) -> None:
        if on_request is not None and not callable(on_request):
            raise ValidationError("on_request must be a function, which is given each request.")
        self.requests = requests
        self.approval = approval
        self.on_request = on_request
        self.has_view = False
        self._policy = policy_for(approval)
        self._ttl_was_given = isinstance(approval, Mapping) and "ttl_seconds" in approval

    def approvals(self) -> Approvals:
        in_notebook = frontend.current().has_human()
        waits_for_good = in_notebook and not self._ttl_was_given
        policy = replace(self._policy, ttl_seconds=None) if waits_for_good else self._policy
        return Approvals(policy, self.requests, lambda: in_notebook or self.on_request is not None)

    def ask(self, request: Request, run_loop: asyncio.AbstractEventLoop) -> None:
        """Returns at once, so that a callback that blocks leaves the run free to expire or be stopped."""
        if self.on_request:
            arguments = (_consult, self.on_request, request, run_loop)
            threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True).start()
        elif not self.has_view:
            run_loop.call_soon_threadsafe(frontend.current().attend, request)


def _consult(on_request: OnRequest, request: Request, run_loop: asyncio.AbstractEventLoop) -> None:
    async def finish(pending: Awaitable[object]) -> None:
        await pending

    try:
        if inspect.isawaitable(outcome := on_request(request)):
            asyncio.run_coroutine_threadsafe(finish(outcome), run_loop).result()
    except BaseException as error:
        try:
            text = f"on_request raised {error!r}. What it had not decided is denied."
            warnings.warn(secrets.mask(text), RuntimeWarning, stacklevel=1)
        finally:
            request.deny("The program failed to decide.", by="augury")
