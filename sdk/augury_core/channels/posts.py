"""What chat is told about each event."""

import json
from dataclasses import dataclass

from augury_core.errors import printable
from augury_core.events import (
    AgentFailed,
    Event,
    MessageSent,
    PhaseChanged,
    Replied,
    RequestOpened,
    RequestSettled,
    ToolFinished,
    ToolStarted,
    TurnEnded,
    TurnStarted,
)
from augury_core.team.file.chat import Detail
from augury_core.text import cut, one_line

SUMMARY_CHARS = 280
MAX_CHARS = 20_000


@dataclass(frozen=True)
class Post:
    head: str
    body: str = ""
    agent: str = ""
    """Who speaks. Empty for the team and the human."""
    important: bool = False
    """A request, its answer or a result: shown in every mode, and the last to be dropped."""

    def text(self, bold: str) -> str:
        return printable(f"{bold}{self.head}{bold}\n{self.body}".rstrip())


def post_for(event: Event, detail: Detail) -> Post | None:
    """``None`` for an event that this ``display`` mode leaves out."""
    room = SUMMARY_CHARS if detail == "summary" else MAX_CHARS
    match event:
        case RequestOpened():
            return request_post(event, room)
        case TurnEnded():
            body = "\n".join(filter(None, [event.text, event.detail]))
            return Post(f"Ended: {event.reason}", cut(body, room), important=True)
        case _ if detail == "quiet":
            return None
        case MessageSent():
            head = f"{event.author} in {cut(event.thread, 80)}"
            head += f" to {cut(', '.join(event.mentions), 200)}" if event.mentions else ""
            return Post(head, cut(event.content, room), "" if event.author == "human" else event.author)
        case _ if detail == "summary":
            return None
        case TurnStarted() if event.task:
            return Post("Task", cut(event.task, room))
        case PhaseChanged() if event.phase:
            return Post(f"Phase: {event.phase.label}")
        case Replied() if event.text.strip() and not event.run:
            return Post(event.agent, cut(event.text, room), event.agent)
        case ToolStarted() if event.name not in ("send_message", "ask_user") and not event.request:
            call = f"{event.name} {json.dumps(event.arguments, ensure_ascii=False, default=str)}"
            return Post(f"{event.agent} calls", _code(call), event.agent)
        case ToolFinished() if event.status in ("failed", "refused", "denied"):
            return Post(
                f"{event.agent}: call {event.status}", _code(f"{event.name}: {event.result}"), event.agent
            )
        case AgentFailed():
            return Post(f"{event.agent} failed", cut(event.error, SUMMARY_CHARS), event.agent)
    return None


def request_post(request: RequestOpened, room: int = MAX_CHARS) -> Post:
    match request.kind:
        case "tool":
            language = "diff" if request.concern and request.concern.language == "diff" else ""
            # A fence inside would end the block, and let Markdown hide a part of what is to be approved.
            shown = cut(request.detail, room).replace("``", "`\u200b`\u200b").rstrip("\n")
            head, body = (
                f"{request.agent} needs approval",
                f"{_code(request.title)}\n```{language}\n{shown}\n```",
            )
        case "gate":
            head, body = "The team needs your decision", cut(f"{request.title}\n{request.detail}", room)
        case "question":
            options = (f"{number}. {option}" for number, option in enumerate(request.options, 1))
            head, body = f"{request.agent} asks", cut("\n".join([request.title, *options]), room)
    if len(request.detail) > room == MAX_CHARS:
        body += "\nThis is only the start. Read the whole request in the session before you approve."
    return Post(head, body, request.agent, important=True)


def settled_post(request: RequestOpened, settled: RequestSettled) -> Post:
    return Post(verdict(request, settled), _code(request.title), request.agent, important=True)


def verdict(request: RequestOpened, settled: RequestSettled) -> str:
    """One short line, such as ``Approved by human``."""
    if settled.outcome in ("expired", "cancelled"):
        return "Expired" if settled.outcome == "expired" else "Withdrawn"
    outcome = "rejected" if (request.kind, settled.outcome) == ("gate", "denied") else settled.outcome
    reason = f": {_code(settled.text, 100)}" if settled.text else ""
    return f"{outcome.capitalize()} by {cut(settled.by, 50)}{reason}"


def _code(text: str, room: int = SUMMARY_CHARS) -> str:
    return "`" + one_line(text, room).replace("`", "'") + "`"
