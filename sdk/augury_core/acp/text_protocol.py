"""Spells an exchange as one message for an agent that keeps the history at its own end."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from augury_core.acp.function_calls import CLOSE, OPEN, split_calls
from augury_core.backend import Answer, Entry, Exchange, Prompt, Reply, ToolResult, ToolSpec
from augury_core.secrets import mask

_FUNCTIONS = f"""\
The program that sends you these messages offers the functions below. They are not among your built-in \
tools. To call one, write this block as plain text in your reply, and then end your turn:
{OPEN}{{"name": "NAME", "arguments": {{...}}}}{CLOSE}
A reply may hold several blocks. Their results come in the next message; never make a result up."""

_ANSWER = """\
When you are done, end your reply in this form:
<augment-agent-message>a short explanation</augment-agent-message>
"""
_INFERRED = """\
<augment-agent-type>whichever fits best of int, float, bool, str, list, dict</augment-agent-type>
<augment-agent-result>the value as JSON; for str, the text itself without quotes</augment-agent-result>"""
_TEXT = "<augment-agent-result>the text itself, without quotes or escapes</augment-agent-result>"
_TYPED = """\
<augment-agent-result>the value as JSON</augment-agent-result>
The value must fit this JSON Schema: """


@dataclass(frozen=True)
class Seen:
    """What the far end knows: its last exchange, and what it replied."""

    exchange: Exchange
    reply: Reply

    def leads_to(self, exchange: Exchange) -> bool:
        """Whether ``exchange`` only adds to this. After compaction or a rewind, it does not."""
        before, count = self.exchange, len(self.exchange.history)
        if exchange.conversation != before.conversation or len(exchange.history) <= count + 1:
            return False
        reply = exchange.history[count]
        return (
            isinstance(reply, Reply)
            and mask(reply.text) == mask(self.reply.text)
            and tuple(exchange.history[:count]) == tuple(before.history)
        )


def next_message(exchange: Exchange, seen: Seen | None, denials: Sequence[str] = ()) -> Prompt:
    """All that the far end lacks. ``seen`` must lead to ``exchange``; ``None`` is an empty context."""
    before = seen.exchange if seen else None
    unseen = exchange.history[len(before.history) + 1 :] if before else exchange.history
    notes = (f"<denied>\n{denial}\n</denied>" for denial in denials)
    text = "\n\n".join([*notes, *_sections(exchange, before, unseen)])
    if text.lstrip().startswith("/"):
        text = f"Message:\n{text}"  # An agent would run it as one of its own commands.
    images = (image for entry in unseen if isinstance(entry, Prompt) for image in entry.images)
    return Prompt(text, tuple(images))


def read_reply(text: str, exchange: Exchange) -> Reply:
    """The result tags stay in the text. Where no function was offered, so does what looks like a call."""
    text, calls = split_calls(text) if exchange.tools else (text, ())
    return Reply(text, tool_calls=calls)


def _sections(exchange: Exchange, before: Exchange | None, unseen: Sequence[Entry]) -> Iterator[str]:
    if exchange.system != (before.system if before else ""):
        yield f"<instructions>\n{exchange.system or 'The earlier ones no longer apply.'}\n</instructions>"
    if tuple(exchange.tools) != (tuple(before.tools) if before else ()):
        yield _functions(exchange.tools)
    past = max((index + 1 for index, entry in enumerate(unseen) if isinstance(entry, Reply)), default=0)
    if past:
        yield "Our conversation so far follows. All of it has already happened, so repeat none of it."
        yield "\n".join(["<conversation>", *map(_restated, unseen[:past]), "</conversation>"])
    for entry in unseen[past:]:
        yield _result(entry) if isinstance(entry, ToolResult) else entry.text
    same_answer = before is not None and before.answer is exchange.answer
    if exchange.answer is None:
        if before and not same_answer:
            yield "Reply in plain text this time, without the result tags."
    elif same_answer and isinstance(unseen[-1], ToolResult):
        yield "Go on. When you are done, end your reply in the form that was asked for."
    else:
        yield _ANSWER + _value_form(exchange.answer)


def _functions(tools: Sequence[ToolSpec]) -> str:
    if not tools:
        return "The functions that were offered earlier can no longer be called."
    lines = (
        _json({"name": tool.name, "description": tool.description, "parameters": tool.parameters})
        for tool in tools
    )
    return "\n".join([_FUNCTIONS, "<functions>", *lines, "</functions>"])


def _value_form(answer: Answer) -> str:
    if answer.schema is None:
        return _INFERRED
    return _TEXT if answer.schema == {"type": "string"} else _TYPED + _json(answer.schema)


def _restated(entry: Entry) -> str:
    match entry:
        case Prompt():
            return f"<user>\n{entry.text}\n</user>"
        case Reply():
            calls = (_json({"name": call.name, "arguments": call.arguments}) for call in entry.tool_calls)
            return "\n".join(["<you>", entry.text, *(OPEN + call + CLOSE for call in calls), "</you>"])
        case ToolResult():
            return _result(entry)


def _result(result: ToolResult) -> str:
    tag = "function-error" if result.failed else "function-result"
    return f"<{tag} name={_json(result.name)}>\n{result.text}\n</{tag}>"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
