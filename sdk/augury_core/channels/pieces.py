"""Splits long text for a chat service, so that code stays code in every piece."""

import re

_FENCE = re.compile(r"`{3,}(?:([\w+-]{1,20})(?=\n))?")
_CLOSE = "\n```"


def split(text: str, limit: int) -> list[str]:
    """Pieces of at most ``limit`` characters. A code block that is cut is closed, and opened again."""
    pieces: list[str] = []
    at, opener = 0, ""
    while at < len(text):
        room = limit - len(opener) - len(_CLOSE)
        end = len(text) if len(text) - at <= room else _break(text, at + room // 2, at + room)
        chunk = text[at:end]
        piece = opener + chunk.removesuffix("\n")
        for fence in _FENCE.finditer(chunk):
            opener = "" if opener else f"```{fence[1] or ''}\n"
        if piece.strip():
            pieces.append(piece + _CLOSE * bool(opener))
        at = end
    return pieces


def _break(text: str, earliest: int, latest: int) -> int:
    for gap in "\n ":
        if (found := text.rfind(gap, earliest, latest)) >= 0:
            return found + 1
    # Within one long word, keep a fence and an escape such as &amp; whole.
    start = max(earliest, latest - 5)
    unfinished = re.search(r"(?:`+|&\w*)\Z", text[start:latest])
    return start + unfinished.start() if unfinished else latest
