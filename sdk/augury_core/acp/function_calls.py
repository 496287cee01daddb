"""Finds the ``<function-call>`` blocks in a reply, and keeps them out of what is streamed."""

import json
import re
from uuid import uuid4

from augury_core.events import ToolCall

OPEN, CLOSE = "<function-call>", "</function-call>"
RESULT_OPEN, RESULT_CLOSE = "<augment-agent-result>", "</augment-agent-result>"
# A tag that neither holds JSON nor is closed is only the agent talking about the tag.
_OPENING = re.compile(rf"{RESULT_OPEN}|{OPEN}(?:\s*(?:```(?:json)?\s*)?(?=\{{)|(?=[^<]*{CLOSE}))")
_CLOSING = re.compile(rf"\s*(?:```\s*)?(?:{CLOSE}|(?={OPEN})|\Z)")
_NAME = re.compile(r"""["']name["']\s*:\s*["']([\w.-]{1,128})["']""")
_DECODER = json.JSONDecoder(strict=False)
_SHAPE = 'Write one JSON object in each block: {"name": "...", "arguments": {...}}.'
# Each failure to decode costs time in proportion to the whole reply.
_MAX_UNREADABLE = 16


def split_calls(reply: str) -> tuple[str, tuple[ToolCall, ...]]:
    """The text around the calls, and the calls. One that cannot be read carries its ``problem``."""
    text: list[str] = []
    calls: list[ToolCall] = []
    kept = position = unreadable = 0
    result_end = reply.rfind(RESULT_CLOSE)
    while opening := _OPENING.search(reply, position):
        if opening[0] == RESULT_OPEN:
            position = max(opening.end(), result_end)  # A value may quote a call.
            continue
        text.append(reply[kept : opening.start()])
        call, position = _read_call(reply, opening.end())
        calls.append(call)
        unreadable += bool(call.problem)
        if unreadable == _MAX_UNREADABLE:
            position = len(reply)
        kept = position
    return "".join(text) + reply[kept:], tuple(calls)


def _read_call(reply: str, start: int) -> tuple[ToolCall, int]:
    """The call that begins at ``start``, and where its block ends."""
    call_id = f"call-{uuid4().hex[:12]}"
    try:
        # The decoder finds the end, because a string in the arguments may hold the closing tag.
        body, end = _DECODER.raw_decode(reply, start)
    except (ValueError, RecursionError) as error:
        problem = f"This call is not JSON: {getattr(error, 'msg', 'it is too large')}."
    else:
        if closing := _CLOSING.match(reply, end):
            return _call(call_id, body), closing.end()
        problem = "Something follows the JSON of this call."
    close = reply.find(CLOSE, start)
    end = len(reply) if close < 0 else close + len(CLOSE)
    name = _NAME.search(reply, start, end)
    return ToolCall(call_id, name[1] if name else "unnamed", problem=f"{problem} {_SHAPE}"), end


def _call(call_id: str, body: object) -> ToolCall:
    match body:
        case {"name": str(name), "arguments": dict(arguments)}:
            return ToolCall(call_id, name, arguments)
        case {"name": str(name), **rest} if rest in ({}, {"arguments": None}):
            return ToolCall(call_id, name)
        case {"name": str(name)}:
            return ToolCall(call_id, name, problem=f'"arguments" must be an object. {_SHAPE}')
    return ToolCall(call_id, "unnamed", problem=f"This call has no name. {_SHAPE}")


class CallFilter:
    """Lets streamed text through up to the first call. Only the whole reply shows where a call ends."""

    def __init__(self) -> None:
        self.passed = 0
        """How many characters were let through."""
        self._held = ""
        self._shut = False

    def feed(self, chunk: str) -> str:
        """What can be shown, now that ``chunk`` has come."""
        if self._shut:
            return ""
        text, opening, _ = (self._held + chunk).partition(OPEN)
        self._shut, self._held = bool(opening), ""
        last = text.rfind("<")
        if not opening and last >= 0 and OPEN.startswith(text[last:]):
            text, self._held = text[:last], text[last:]
        self.passed += len(text)
        return text
