"""Reads the prefix that makes a message a signal."""

import re
from dataclasses import dataclass

from augury_core.events import Phase

DRAFT_OF: dict[Phase | None, str] = {Phase.P2_SPLIT: "PROPOSE", Phase.P5_SUBMIT: "FINAL"}
DRAFTS = tuple(DRAFT_OF.values())
MARKS = r"(?:[ \t*_`#+-]|\d{1,3}[.)])*"
"""The Markdown that may open a line. Quotation marks and ``>`` are not among it: a quoted signal is prose."""
_OPENING = re.compile(
    rf"(?P<marks>{MARKS})(?P<name>READY|PROPOSE|APPROVE|REJECT|FINAL)(?![^\W_])"
    r"(?P<closed>[*_`]*)(?P<colon> ?:)?",
    re.IGNORECASE | re.ASCII,
)
_URGENT = re.compile(rf"\s?{MARKS}[(\[]?URGENT\b", re.IGNORECASE)


@dataclass(frozen=True)
class Signal:
    name: str
    body: str


def parse(content: str) -> Signal | None:
    content = content.strip()
    match = _OPENING.match(content)
    if not match or not match["colon"]:
        return None
    body, marks = content[match.end() :], match["marks"]
    emphasis = "" if match["closed"] else marks[len(marks.rstrip("*_`")) :][::-1]
    if emphasis:  # "**FINAL:** 42", or "**FINAL: 42**"
        body = body.removeprefix(emphasis) if body.startswith(emphasis) else body.removesuffix(emphasis)
    return Signal(match["name"].upper(), body.strip())


def near_misses(content: str) -> set[str]:
    """The signals that the sender may have meant: without their colon, or at the start of a later line."""
    return {
        match["name"].upper()
        for number, line in enumerate(content.strip().splitlines())
        if (match := _OPENING.match(line)) and (number == 0 or match["colon"] or match["name"].isupper())
    }


def is_urgent(content: str) -> bool:
    return bool(_URGENT.match(content.lstrip()))
