"""Takes a reply apart: its leading reasoning, and the ``<augment-agent-*>`` tags of the text protocol."""

import re
from dataclasses import dataclass, field

from augury_core.errors import AugmentParseError
from augury_core.results.literals import end_of
from augury_core.results.prose import end_of_value_around

_REASONING = re.compile(r"<(think|thinking|reasoning|thought)>")
_OPENING = re.compile(r"<augment-agent-(result|message|type)>")
_NEXT_OPENING = re.compile(r"\s*<augment-agent-(?:result|message|type)>")
_VALUE_OPENS = re.compile(r"""\s*(?:```\w*\s*)?(?=["'\[{(])""")
_VALUE_CLOSES = re.compile(r"\s*(?:```\s*)?(?=</augment-agent-result>)")
_MOST_TAGS = 30  # Each may be scanned to the end of the reply.


@dataclass
class Tagged:
    """The contents of each kind of tag, in order, and the text outside them."""

    result: list[str] = field(default_factory=list)
    message: list[str] = field(default_factory=list)
    type: list[str] = field(default_factory=list)
    rest: str = ""


def without_reasoning(text: str) -> str:
    text = text.strip().removeprefix("\ufeff")
    if not (opening := _REASONING.match(text)):
        return text
    _, closing, answer = text.partition(f"</{opening[1]}>")
    if not closing:
        raise AugmentParseError("The reply ends inside its reasoning, before any answer.")
    return answer.strip()


def split(text: str) -> Tagged:
    """A tag's contents may hold tags, as when the value is a text about this very protocol."""
    tagged, kept, position = Tagged(), 0, 0
    outside: list[str] = []
    for _ in range(_MOST_TAGS):
        if not (opening := _OPENING.search(text, position)):
            tagged.rest = "".join([*outside, text[kept:]]).strip()
            return tagged
        if past := end_of_value_around(text, opening.start(), position):
            position = past
            continue
        name, position = opening[1], opening.end()
        end = (_end_of_value(text, position) if name == "result" else None) or _end_of_text(text, opening)
        if end is not None:
            getattr(tagged, name).append(text[position:end].strip())
            outside.append(text[kept : opening.start()])
            kept = position = end + len(f"</augment-agent-{name}>")
    raise AugmentParseError("The reply has too many tags. Give one result.")


def _end_of_value(text: str, start: int) -> int | None:
    opens = _VALUE_OPENS.match(text, start)
    end = opens and end_of(text, opens.end())
    closes = _VALUE_CLOSES.match(text, end) if end else None
    return closes.end() if closes else None


def _end_of_text(text: str, opening: re.Match[str]) -> int | None:
    """Where the matching closing tag starts. ``None`` if the opening tag is only spoken of."""
    name, depth, end = opening[1], 1, None
    for tag in re.compile(f"<(/?)augment-agent-{name}>").finditer(text, opening.end()):
        if not tag[1]:
            if depth <= 0:
                break
            depth += 1
            continue
        depth, end = depth - 1, tag.start()
        if depth <= 0 and _NEXT_OPENING.match(text, tag.end()):
            break
    before = text[: opening.start()].rstrip(" \t")
    if depth > 0 and before and not before.endswith(("\n", ">")) and text[opening.end() :][:1] in (" ", "`"):
        return None
    if end is None:
        raise AugmentParseError(f"The tag <augment-agent-{name}> is never closed.")
    return end
