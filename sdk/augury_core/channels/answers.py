"""What a click or a typed line in chat does to a session."""

import hashlib
from collections.abc import Container
from typing import TYPE_CHECKING

from augury_core.errors import AugmentError
from augury_core.events import RequestOpened
from augury_core.tools.requests import Request

if TYPE_CHECKING:
    from augury_core.team.session import Session

_MAX_BUTTONS = 25
_SETTLED = "That request is already settled."


def buttons(session: "Session", request: RequestOpened) -> dict[str, str]:
    """The label of each button by its id. The ids outlast a restart, and fit no other request."""
    labels = request.options if request.kind == "question" else ("Approve", "Deny")
    labels = ("Approve", "Reject") if request.kind == "gate" else labels
    return {
        f"{button_prefix(session)}{request.id}:{request.time}:{number}": label.strip()[:80] or str(number)
        for number, label in enumerate(labels[:_MAX_BUTTONS], 1)
    }


def button_prefix(session: "Session") -> str:
    """Several sessions may share a bot, and each gets every click."""
    return f"augury:{hashlib.sha256(session.id.encode()).hexdigest()[:12]}:"


def hint(request: RequestOpened) -> str:
    if request.kind == "question":
        return "Click an option, or type your answer." if request.options else "Type your answer."
    return f"Click, or type 1 to approve, 2 to {'reject' if request.kind == 'gate' else 'deny'}."


def clicked(session: "Session", button: str, by: str) -> str:
    """Settles the button's request. Returns what to tell the person, if that did not work."""
    try:
        for request in session.pending:
            if button in buttons(session, request.opened):
                return "" if _choose(request, int(button.rpartition(":")[2]), by) else _SETTLED
    except AugmentError as error:
        return str(error)
    return _SETTLED


def typed(session: "Session", text: str, by: str, shown: Container[str]) -> str:
    """Answers the oldest request, or sends a message. ``shown`` are the requests that this person can see."""
    try:
        return _typed(session, text, by, shown)
    except AugmentError as error:
        return str(error)


def _typed(session: "Session", text: str, by: str, shown: Container[str]) -> str:
    oldest = next(iter(session.pending), None)
    if oldest and oldest.kind == "question" and oldest.id in shown and not text.startswith("@"):
        picks = text in map(str, range(1, len(oldest.options) + 1))
        return "" if (_choose(oldest, int(text), by) if picks else oldest.answer(text, by=by)) else _SETTLED
    word, reason = [*text.split(maxsplit=1), ""][:2]
    yes = text.lower() in ("1", "approve")
    no = text == "2" or (
        word.lower().rstrip(":") in ("deny", "reject") and (oldest is not None or not reason)
    )
    if not yes and not no:
        session.send(text)
        return ""
    if oldest is None:
        return "No request is waiting."
    if oldest.id not in shown:
        return "The oldest request has not been shown here yet. Answer when you have seen it."
    return "" if (oldest.approve(by=by) if yes else oldest.deny(reason, by=by)) else _SETTLED


def _choose(request: Request, number: int, by: str) -> bool:
    if request.kind == "question":
        return request.answer(request.options[number - 1], by=by)
    return request.approve(by=by) if number == 1 else request.deny(by=by)
