"""Gets the human's yes for a tool call, where the policy wants one."""

from collections.abc import Callable
from dataclasses import dataclass

from augury_core.errors import warn
from augury_core.events import Concern, RequestOpened, RequestSettled, ToolCall
from augury_core.secrets import mask
from augury_core.tools.policy import Policy
from augury_core.tools.requests import Request, Requests, expiry

NO_HUMAN = "no_approval_channel: this call needs a human's approval, and no human is here. It did not run."


@dataclass(frozen=True)
class Approvals:
    policy: Policy
    requests: Requests
    has_human: Callable[[], bool]
    wait: bool = True
    """False in a team, where the agent works on and the result comes as mail."""
    forbidden: Callable[[Concern], str | None] = lambda concern: None
    """Why an ACP agent's call may not run at all. Augury's own tools check their settings themselves."""

    def open(
        self, concern: Concern, agent: str, run: str, step: int, call: ToolCall | None = None
    ) -> Request:
        log = self.requests.log
        with log.lock:
            opened = log.append(
                RequestOpened(
                    agent=agent,
                    run=run,
                    id=self.requests.next_id(),
                    kind="tool",
                    title=concern.title,
                    detail=concern.detail,
                    concern=concern,
                    call=call,
                    step=step,
                    expires=expiry(self.policy.ttl_seconds),
                )
            )
            return self.requests.open[opened.id]

    def is_waiting(self, agent: str, call: ToolCall) -> bool:
        with self.requests.log.lock:
            calls = [request.opened.call for request in self.requests.open.values() if request.agent == agent]
        return any(other and (other.name, other.arguments) == (call.name, call.arguments) for other in calls)

    async def refusal(self, concern: Concern, agent: str, run: str, step: int) -> str | None:
        """Wait for the decision. ``None`` is a yes; anything else says why not."""
        if reason := self.forbidden(concern):
            return reason
        if not self.policy.asks(concern):
            return None
        if not self.has_human():
            warn(
                f"Denied {mask(concern.title)!r}, because no human is here to approve it. "
                'Pass on_request= to decide, or approval="off" to allow everything.'
            )
            return NO_HUMAN
        settled = await self.requests.outcome(self.open(concern, agent, run, step))
        return None if settled.outcome == "approved" else denial(settled)


def denial(settled: RequestSettled) -> str:
    """What an agent is told about a call that was not approved."""
    if settled.outcome != "denied":
        fate = "expired" if settled.outcome == "expired" else "was withdrawn"
        return f"The request for approval {fate}. The call did not run."
    return "The human denied this call. It did not run." + (
        f" Reason: {settled.text}" if settled.text else ""
    )
