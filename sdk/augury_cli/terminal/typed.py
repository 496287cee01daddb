"""What a line typed under the transcript means."""

import re

from augury_cli.console import OUT, note
from augury_cli.terminal.cards import card
from augury_core import Session
from augury_core.tools.requests import Request

COMMANDS = {
    "/help": "show this",
    "/status": "show the agents, and the request that waits",
    "/skip": "leave a question unanswered",
    "/stop": "stop the agents, and stay here",
    "/resume": "go on after a stop",
    "/quit": "leave, as Ctrl+D does",
}
_HELP = {
    "TEXT": "goes to every agent, or answers the question that is shown",
    "@id TEXT": "goes to one agent, and Tab completes the id",
    "1, approve": "approves the request that is shown",
    "2, deny": "denies it, and `deny REASON` tells the agents why",
    **COMMANDS,
}
_YES = re.compile(r"1|approve[.!]?", re.I)
_NO = re.compile(r"2|(?:deny|reject)(?:[.!]|[:,]?\s+(.*)|:(.*))?", re.I | re.S)


def carry_out(line: str, session: Session, request: Request | None) -> None:
    """``request`` is the one whose card was on the screen when the person began this line."""
    if re.fullmatch(r"/\w+", line):
        _command(line.lower(), session, request)
    elif request is None or line.startswith("@"):
        if line.lower() in {"approve", "deny", "reject"} or (line.isdecimal() and session.pending):
            note("No request was shown when you began to type that, so nothing was done.", "yellow")
        else:
            session.send(line)
    elif request.kind == "question":
        options = {str(n): option for n, option in enumerate(request.options, 1)}
        _settled(request.answer(options.get(line, line)))
    elif _YES.fullmatch(line):
        _settled(request.approve())
    elif no := _NO.fullmatch(line):
        _settled(request.deny(no[1] or no[2] or ""))
    else:
        session.send(line)


def _settled(by_this_answer: bool) -> None:
    if not by_this_answer:
        note("That request was settled before your answer came, so your answer was not used.", "yellow")


def _command(name: str, session: Session, request: Request | None) -> None:
    match name:
        case "/help":
            note("\n".join(f"  {typed:<12}{does}" for typed, does in _HELP.items()), "")
        case "/status":
            for agent in session.snapshot().agents:
                note(f"  {agent.id}: {agent.state}, {agent.model}, {agent.steps} steps", "")
            if request:
                OUT.print(card(request.opened, answerable=True))
        case "/skip" if request and request.kind == "question":
            _settled(request.deny())
        case "/skip":
            note("No question waits.", "yellow")
        case "/stop":
            session.stop()
        case "/resume":
            session.resume()
        case "/quit" | "/exit":
            raise EOFError
        case _:
            note(f"There is no command {name}. /help lists them.", "yellow")
