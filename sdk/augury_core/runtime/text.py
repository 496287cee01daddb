"""Text from models, tools and files, made fit for a title, a table or a file."""

import re
from collections.abc import Iterable
from itertools import takewhile

from augury_core.errors import printable
from augury_core.secrets import mask

_SURROGATE = re.compile("[\ud800-\udfff]")


def cut(text: str, most: int) -> str:
    """At most ``most`` characters, of which the last shows that more followed."""
    return text if len(text) <= most else text[: most - 1] + "…"


def one_line(text: str, most: int = 200) -> str:
    """The start of ``text``, on one printable line. It is masked first, as half of a secret cannot be."""
    words = mask(text).split(maxsplit=most)
    return cut(printable(" ".join(words)[: most + 1]), most)


def count(number: int, noun: str) -> str:
    """As in ``1 row`` and ``1,200 rows``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shared_start(one: Iterable[str], other: Iterable[str]) -> int:
    """With how many equal characters, or lines, the two begin."""
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def encodable(text: str) -> str:
    """``text`` without the lone surrogates that JSON can spell, and UTF-8 cannot."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
