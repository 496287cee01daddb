"""Safe HTML from the text and the Markdown that a model, a tool or a stranger wrote."""

import html
import re
from functools import cache
from typing import TYPE_CHECKING, Any

from augury_core.errors import printable
from augury_core.runtime.text import encodable

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# The parser is slower than linear on some input, so size is what bounds its time.
_MAX_CHARS = 20_000
_MAX_TABLE_CELLS = 20_000
_SAFE_LINK = re.compile(r"https?://|mailto:", re.I)


def escaped(value: object) -> str:
    """Text as it was written, with control characters spelled out."""
    return html.escape(printable(str(value).replace("\r\n", "\n")))


def with_fallback(page: str, plain: str) -> str:
    """``page`` as an output of a notebook, with the text ``plain`` in its place in a sanitized export.

    That export prints most tags as text, and keeps no attribute but ``class``. So there the first part is
    hidden, by a class of the export's own style sheet, and the second is not.
    """
    return (
        f'<div class="jp-FileSize-hidden" style="display:block">{page}</div>'
        f'<pre hidden style="display:none"><code>{escaped(plain)}</code></pre>'
    )


def render(text: str) -> str:
    """HTML that runs nothing and loads nothing. Raw HTML stays text, and so do images.

    What lies beyond the first 20,000 characters is shown as it was written.

    >>> render("**a** <b>")
    '<p><strong>a</strong> &lt;b&gt;</p>\\n'
    """
    text = encodable(text)
    cut = len(text) if len(text) <= _MAX_CHARS else text.rfind("\n", 0, _MAX_CHARS) + 1
    lines = text[:cut].splitlines()
    # A table pads every row to the width of its head.
    if len(lines) * max((line.count("|") for line in lines), default=0) > _MAX_TABLE_CELLS:
        cut = 0
    page: str = _parser().render(text[:cut])
    if cut < len(text):
        page += f'<pre style="white-space: pre-wrap">{html.escape(text[cut:])}</pre>\n'
    return page


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    # Without references, the page cannot grow by repeating one long address.
    parser.disable("reference")
    parser.validateLink = lambda url: bool(_SAFE_LINK.match(url))  # type: ignore[method-assign]
    parser.add_render_rule("link_open", _link)
    parser.add_render_rule("image", _image)
    return parser


def _link(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> Any:
    tokens[index].attrs.update(rel="noopener noreferrer nofollow", target="_blank")
    return renderer.renderToken(tokens, index, options, env)


def _image(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
    # Fetching a picture would tell its host whatever the model put in the address.
    return html.escape(f"![{tokens[index].content}]({tokens[index].attrs['src']})")
