"""A request as a card. It shows all of what will happen, however long that is."""

from rich.text import Text

from augury_cli.console import indented, inert
from augury_core.events import RequestOpened
from augury_core.text import one_line

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def card(request: RequestOpened, *, answerable: bool) -> Text:
    lines = [Text(inert(request.title), "bold")]
    if request.detail:
        is_diff = request.concern is not None and request.concern.language == "diff"
        for line in inert(request.detail).rstrip("\n").split("\n"):
            lines.append(Text(line, _DIFF_STYLES.get(line[:1], "") if is_diff else ""))
    lines += [Text(inert(f"{n}  {option}")) for n, option in enumerate(request.options, 1)]
    return Text.assemble(
        (f"┌ {_heading(request)}\n", "bold yellow"),
        indented(Text("\n").join(lines), Text("│ ", "yellow")),
        (f"\n└ {how_to_answer(request) if answerable else ''}".rstrip(), "yellow"),
    )


def how_to_answer(request: RequestOpened) -> str:
    if request.kind == "question":
        return f"Type {'a number or ' * bool(request.options)}your answer, or /skip"
    no = "reject" if request.kind == "gate" else "deny"
    return f"1 approve   2 {no}   or: {no} REASON"


def _heading(request: RequestOpened) -> str:
    if request.kind == "gate":
        return "A gate waits for you"
    return f"{one_line(request.agent)} {'asks' if request.kind == 'question' else 'needs approval'}"
