"""The readable text of an HTML page."""

import html
import re

# Each branch runs to its end or to the end of the page, so that no input is scanned twice.
_MARKUP = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|svg|template|noscript)\b.*?(?:</\1\s*>|\Z)|<[/!?]?([a-z]\w*)[^>]*>?",
    re.I | re.S,
)
_BLOCK = re.compile(r"p|div|br|hr|li|tr|h[1-6]|title|pre|table|section|article|blockquote|d[td]|[uo]l")


def page_text(page: str) -> str:
    """Without markup, scripts and styles, a line for each block. Preformatted text keeps its spaces."""
    pieces: list[str] = []
    at, preformatted = 0, False
    for markup in _MARKUP.finditer(page + "<p>"):
        text = html.unescape(re.sub(r"&#\d{9,}", "", page[at : markup.start()]))
        if not preformatted:
            text = re.sub(r"\s+", " ", text)
            text = text.lstrip() if not pieces or pieces[-1].endswith(("\n", " ")) else text
        at, tag = markup.end(), (markup[2] or "").lower()
        if tag == "pre":
            preformatted = not markup[0].startswith("</")
        if text := text + ("\n" if _BLOCK.fullmatch(tag) else " " if tag in ("td", "th") else ""):
            pieces.append(text)
    return "\n".join(line.rstrip() for line in "".join(pieces).split("\n") if line.strip())
