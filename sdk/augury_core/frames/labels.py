"""The words for a request and its outcome, which read alike in the terminal, in chat and on a page."""

from augury_core.events import RequestOpened, RequestSettled


def heading(request: RequestOpened) -> str:
    match request.kind:
        case "tool":
            return f"{request.agent} needs approval"
        case "question":
            return f"{request.agent} asks"
        case "gate":
            return "A gate waits for you"


def no(request: RequestOpened) -> str:
    """The verb for saying no to ``request``."""
    return "reject" if request.kind == "gate" else "deny"


def outcome(request: RequestOpened | None, settled: RequestSettled) -> str:
    """``request`` is ``None`` for a view that began after it was opened."""
    rejected = request and (request.kind, settled.outcome) == ("gate", "denied")
    return "rejected" if rejected else settled.outcome


def is_diff(request: RequestOpened) -> bool:
    return request.concern is not None and request.concern.language == "diff"
