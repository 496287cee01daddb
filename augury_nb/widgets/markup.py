"""The HTML and style sheets that all views share. Arguments are untrusted, but for those named ``html``."""

import json
import re
from contextlib import suppress
from functools import cache, partial
from html import unescape
from importlib.resources import files
from typing import Any

from augury_core.events import Usage
from augury_core.runtime.text import count, one_line
from augury_core.step.sent import SentRequest
from augury_core.transcript.items import Call, Note, Step
from augury_core.transcript.labels import AGENT_COLOURS, HUMAN_COLOUR, spent
from augury_core.transcript.safe_html import escaped, render, with_fallback

text = escaped  # Its name in the first release.

MAX_CHARS = 20_000
MAX_FOLDED_CHARS = 200_000
SHOWN_MESSAGES = 6
DOT = '<span class="aug-dot"> · </span>'
"""Parts two things on a line where the style sheet, which would space them, is dropped."""
# MathJax would read a model's "$\href{...}{...}$" as a link. Versions 3 and 2 each skip one of these classes.
NO_MATH_CLASSES = "mathjax_ignore tex2jax_ignore"
ROOT_CLASSES = f"aug {NO_MATH_CLASSES}"
_TOOL_STATUS = {"completed": "", "pending_approval": "asked for approval", "unknown": "outcome unknown"}


def saved(html: str, plain: str, classes: str = ROOT_CLASSES, style_html: str = "") -> str:
    """``html`` as an output of a notebook, with the text ``plain`` in its place in a sanitized export."""
    return with_fallback(f'{style_html}<div class="{classes}">{html}</div>', plain)


def clipped(value: str, limit: int = MAX_CHARS) -> str:
    return value if len(value) <= limit else f"{value[:limit]}\n… and {len(value) - limit:,} more characters"


def line(value: str, limit: int = 120) -> str:
    """The start of ``value`` as one line of plain text, which is not yet escaped."""
    return one_line(value, limit)


def whole(value: str, limit: int = MAX_CHARS) -> str:
    """Text as it was written, with what lies beyond ``limit`` one click away."""
    if not (rest := value[limit:]):
        return escaped(value)
    summary = f"{len(rest):,} more characters"
    return escaped(value[:limit]) + folded(
        summary, escaped(clipped(rest, MAX_FOLDED_CHARS)), "aug-fold aug-rest"
    )


def markdown(value: str) -> str:
    """Where drawing takes any character away, the source is one click away."""
    html = render(clipped(value))
    is_same = unescape(re.sub("<[^>]*>", "", html)).split() == clipped(value).split()
    source = "" if is_same else folded("Source", code(clipped(value)), "aug-fold aug-source")
    return f'<div class="aug-prose">{html}</div>{source}'


def draft(value: str, *, exact: bool = False) -> str:
    """An agent's text: JSON as indented code, and anything else as Markdown, unless it must be ``exact``."""
    return code(laid_out or value) if (laid_out := as_json(value)) or exact else markdown(value)


def as_json(value: str) -> str:
    """An object or an array, indented if that changes nothing else of it. For other text, nothing."""
    if value.lstrip()[:1] in ("{", "[") and len(value) <= MAX_CHARS:
        with suppress(ValueError, RecursionError):
            write = partial(json.dumps, json.loads(value), ensure_ascii=False)
            return clipped(write(indent=2)) if value in (write(), write(separators=(",", ":"))) else value
    return ""


def code(value: str, language: str = "text") -> str:
    """All of ``value``, since a person may be about to approve it."""
    if language != "diff":
        return f'<pre class="aug-code">{escaped(value)}</pre>'
    kinds, rows = {"+": "aug-added", "-": "aug-removed", "@": "aug-muted"}, []
    for number, row in enumerate(escaped(value).removesuffix("\n").split("\n")):
        heading = number < 2 and row.startswith(("--- ", "+++ "))
        rows.append(f'<span class="{kinds.get("@" if heading else row[:1], "")}">{row}\n</span>')
    return f'<pre class="aug-code aug-diff">{"".join(rows)}</pre>'


def muted(value: object) -> str:
    return f'<span class="aug-muted">{escaped(value)}</span>'


def name(agent: str, colour_class: str = "") -> str:
    return f'<b class="aug-name {colour_class}">{escaped(agent)}</b>'


def badge(label: object, tone: str = "") -> str:
    """``tone`` is ``good``, ``bad``, ``warn`` or ``info``."""
    return f'<small class="aug-badge aug-{tone or "plain"}">{escaped(label)}</small>'


def folded(summary_html: str, body_html: str, classes: str = "aug-fold") -> str:
    return f'<details class="{classes}"><summary>{summary_html}</summary>{body_html}</details>'


def call(call: Call) -> str:
    """One folded line, which opens to the arguments and the result."""
    status, spelled = _TOOL_STATUS.get(call.status, call.status), call.spelled()
    tone = "bad" if status in ("failed", "refused", "denied") else ""
    gist = line(" ".join(map(line, spelled.values())))
    summary = f"<code>{escaped(line(call.name))}</code> {badge(status, tone) if status else ''} {muted(gist)}"
    blocks = ("\n".join(f"{key}: {value}" for key, value in spelled.items()), call.text)
    return folded(summary, "".join(f'<pre class="aug-code">{whole(b, 4000)}</pre>' for b in blocks if b))


def finding(note: Note, before_html: str = "") -> str:
    """A misfit or a verdict as one folded line."""
    summary = f"{badge(note.text, note.tone)} {muted(line('; '.join(note.detail.splitlines())))}"
    return folded(summary, before_html + code(note.detail))


def note(note: Note) -> str:
    return notice(note.text, warning=bool(note.tone), progress=note.progress)


def notice(message: str, *, warning: bool = False, progress: float | None = None) -> str:
    bar = "" if progress is None else f'<progress value="{progress:.3f}"></progress>'
    mark, tone = ("⚠ ", " aug-warn") if warning else ("", "")
    return f'<div class="aug-notice{tone}"><span>{mark}{whole(message, 2000)}</span>{bar}</div>'


def problem(message: str) -> str:
    """Nothing, if there is no message."""
    return message and f'<div class="aug-notice aug-bad" role="alert"><div>{whole(message, 4000)}</div></div>'


def tokens(usage: Usage) -> str:
    """``9.1k tokens (8.0k cached) · $0.042``, without what is not known."""
    return spent(usage, _short)


def _short(number: int) -> str:
    if number < 1000:
        return str(number)
    return f"{number / 1000:.1f}k" if number < 999_950 else f"{number / 1e6:.1f}M"


def step(step: Step, sent: SentRequest, messages: int, owner: str) -> str:
    """A model call as one folded line, which opens to what it was sent. That had ``messages`` in all."""
    blocks = {"system": sent.system or ""}
    for label, data in (("params", sent.params), ("schema", sent.schema)):
        blocks[label] = json.dumps(data, ensure_ascii=False) if data else ""
    blocks["tools"] = "\n".join(
        f"{tool['name']}({', '.join(tool['parameters'].get('properties', ()))}): {line(tool['description'])}"
        for tool in sent.tools or ()
    )
    shown = sent.messages[-SHOWN_MESSAGES:]
    rows = [*blocks.items(), *((message["role"], _message_text(message)) for message in shown)]
    body = "".join(
        f'<div class="aug-sent">{muted(label)}{code(clipped(block, 4000))}</div>'
        for label, block in rows
        if block
    )
    part = f"The last {len(shown)} of {messages:,} messages. " * (messages > len(shown))
    hint = f"{part}{sent.note or f'{owner}.request({step.seq}) gives it all.'}"
    how = f"sample {sent.sample}" * bool(sent.sample), "asked to think" * sent.think
    facts = "failed" * bool(step.error), step.served_model or step.model, *how, tokens(step.usage)
    summary = muted(" · ".join(filter(None, [f"Step id {step.seq}", *facts])))
    return folded(summary, f"{body}<div>{muted(hint)}</div>")


def _message_text(message: dict[str, Any]) -> str:
    calls = (
        f"{c['name']}({json.dumps(c['arguments'], ensure_ascii=False)})"
        for c in message.get("tool_calls", ())
    )
    pictures = count(len(message["images"]), "picture") if "images" in message else ""
    return "\n".join(filter(None, [message["content"], *calls, pictures and f"({pictures})"]))


def colour_class(index: int | None) -> str:
    """The class that sets ``--aug-agent`` for the agent at ``index`` in the team, or for the human."""
    return "aug-human" if index is None else f"aug-c{index % len(AGENT_COLOURS)}"


@cache
def style(*sheets: str) -> str:
    """A ``<style>`` element with the named files of ``css/``, and the agents' colours."""
    colours = [*enumerate(AGENT_COLOURS), (None, HUMAN_COLOUR)]
    css = "".join(f".{colour_class(index)}{{--aug-agent:{colour}}}" for index, colour in colours)
    css += "".join((files(__package__) / "css" / f"{name}.css").read_text("utf-8") for name in sheets)
    return "<style>" + " ".join(re.sub(r"/\*.*?\*/", "", css, flags=re.S).split()) + "</style>"
