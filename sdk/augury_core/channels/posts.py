"""What chat is told about each event."""

import json
from dataclasses import dataclass

from augury_core import events as ev
from augury_core.errors import printable
from augury_core.frames import labels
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


def post_for(event: ev.Event, detail: Detail) -> Post | None:
    """``None`` for an event that this ``display`` mode leaves out."""
    room = SUMMARY_CHARS if detail == "summary" else MAX_CHARS
    match event:
        case ev.RequestOpened():
            return request_post(event, room)
        case ev.TurnEnded():
            body = "\n".join(filter(None, [event.text, event.detail]))
            return Post(f"Ended: {event.reason}", cut(body, room), important=True)
        case _ if detail == "quiet":
            return None
        case ev.MessageSent():
            head = f"{event.author} in {cut(event.thread, 80)}"
            head += f" to {cut(', '.join(event.mentions), 200)}" if event.mentions else ""
            return Post(head, cut(event.content, room), "" if event.author == "human" else event.author)
        case _ if detail == "summary":
            return None
        case ev.TurnStarted() if event.task:
            return Post("Task", cut(event.task, room))
        case ev.PhaseChanged() if event.phase:
            return Post(f"Phase: {event.phase.label}")
        case ev.Replied() if event.text.strip() and not event.run:
            return Post(event.agent, cut(event.text, room), event.agent)
        case ev.ToolStarted() if event.name not in ("send_message", "ask_user") and not event.request:
            call = f"{event.name} {json.dumps(event.arguments, ensure_ascii=False, default=str)}"
            return Post(f"{event.agent} calls", _code(call), event.agent)
        case ev.ToolFinished() if event.status in ("failed", "refused", "denied"):
            return Post(
                f"{event.agent}: call {event.status}", _code(f"{event.name}: {event.result}"), event.agent
            )
        case ev.AgentFailed():
            return Post(f"{event.agent} failed", cut(event.error, SUMMARY_CHARS), event.agent)
    return None


def request_post(request: ev.RequestOpened, room: int = MAX_CHARS) -> Post:
    if request.kind == "tool":
        whole = request.detail
        # A fence inside would end the block, and let Markdown hide a part of what is to be approved.
        shown = cut(whole, room).replace("``", "`\u200b`\u200b").rstrip("\n")
        body = f"{_code(request.title)}\n```{'diff' * labels.is_diff(request)}\n{shown}\n```"
    else:
        whole = "\n".join(filter(None, [request.title, request.detail, *labels.option_lines(request)]))
        body = cut(whole, room)
    if len(whole) > room == MAX_CHARS:
        body += "\nThis is only the start. Read the whole request in the session before you answer."
    return Post(labels.heading(request), body, request.agent, important=True)


def settled_post(request: ev.RequestOpened, settled: ev.RequestSettled) -> Post:
    return Post(verdict(request, settled), _code(request.title), request.agent, important=True)


def verdict(request: ev.RequestOpened, settled: ev.RequestSettled) -> str:
    """One short line, such as ``Approved by human``."""
    outcome = labels.outcome(request, settled).capitalize()
    if settled.outcome in ("expired", "cancelled"):
        return outcome
    reason = f": {_code(settled.text, 100)}" if settled.text else ""
    return f"{outcome} by {cut(settled.by, 50)}{reason}"


def _code(text: str, room: int = SUMMARY_CHARS) -> str:
    return "`" + one_line(text, room).replace("`", "'") + "`"
