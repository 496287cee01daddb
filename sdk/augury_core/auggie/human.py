"""Brings a run's requests to whoever can decide them."""

from collections.abc import Mapping
from dataclasses import replace

from augury_core import frontend
from augury_core.agent.approvals import Approvals
from augury_core.checks import check_on_request
from augury_core.store.subscription import Courier
from augury_core.tools.policy import Approval, policy_for
from augury_core.tools.requests import OnRequest, Request, Requests


class Human:
    """``on_request`` if it is given, and else the buttons of a notebook."""

    def __init__(self, requests: Requests, approval: Approval, on_request: OnRequest | None) -> None:
        check_on_request(on_request)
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

    def ask(self, request: Request) -> None:
        """On the run's loop. Each request has a courier, so a callback that blocks holds up no other."""
        if self.on_request:
            Courier(self.on_request, _undecided).put([request])
        elif not self.has_view:
            frontend.current().attend(request)


def _undecided(request: Request) -> None:
    request.deny("The program failed to decide.", by="augury")
