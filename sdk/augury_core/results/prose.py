"""Finds what looks like a value in prose, in linear time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from augury_core.results.literals import end_of, parse

_TOKEN = re.compile(
    r"""
      \[\ \]|(?<=\w)\[-?\d+\]  # a check box, an index
    | (?m:^)[ \t]*1[.)][ \t]+(?=\S)  # the first item of a list
    | (?P<array>\[(?=\s*(?:[-\d"'\[\]{(]|(?:[Tt]rue|[Ff]alse|null|None)\b))|\((?=[-\d"'\[{][^()]*,))
    | (?P<object>\{(?=\s*(?:["'}]|-?\w+\s*:)))
    | (?P<aside>\[[^\[\]{}]*\]|\{[^\[\]{}]*\})
    | (?P<unclear>[\[{])
    | (?P<string>(?<![\w\\])(?:"(?:[^"\\\n]|\\.){0,4096}"|'(?:[^'\\\n]|\\.){0,4096}'(?!\w)))
    | (?P<number>(?<![\w.])(?:[-\u2212\u2013√±][$€£]?|(?i:minus|negative)\ )?\.?\d(?:[\w.,:/^+-]*\w)?
        (?:\ ?%|\ (?i:hundred|thousand|[mb]illion|trillion|dozen)\b)?)  # with all that changes its worth
    | (?P<boolean>\b(?:[Tt]rue|[Ff]alse)\b)
    | (?P<null>\b(?:null|None(?!\ of))\b)
    | \w+(?:-\w+)*
    """,
    re.X,
)


@dataclass(frozen=True, slots=True)
class Found:
    """Something in prose that looks like a value. It may still fail to parse."""

    kind: str
    """A type of JSON Schema, or ``unclear``."""
    start: int
    end: int


def values(text: str, position: int = 0) -> Iterator[Found]:
    """The outermost values. Brackets that never close run to the end, lest a part pass for the whole."""
    while match := _TOKEN.search(text, position):
        kind, position = match.lastgroup, match.end()
        if kind in ("array", "object", "unclear"):
            position = end_of(text, match.start()) or len(text)
        if kind and kind != "aside":
            yield Found(kind, match.start(), position)


def end_of_value_around(text: str, index: int, start: int) -> int | None:
    """The end of the array or object, from ``start`` on, that has ``index`` inside one of its strings."""
    if any(text.find(bracket, start, index) >= 0 for bracket in "[{("):
        found = next((found for found in values(text, start) if found.end > index), None)
        if found and found.start < index and found.kind in ("array", "object"):
            with suppress(ValueError):
                parse(text[found.start : found.end])
                return found.end
    return None
