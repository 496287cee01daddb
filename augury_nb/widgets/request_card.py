"""The card on which the person answers a request, and what is left of it afterwards."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from augury_core.approval.requests import Request, StandingApproval, spelled
from augury_core.errors import printable
from augury_core.events import RequestOpened, RequestSettled
from augury_core.transcript import labels
from augury_core.transcript.safe_html import escaped
from augury_nb.widgets import markup
from augury_nb.widgets.live_view import LiveView
from augury_nb.widgets.view_thread import VIEW_THREAD
from augury_nb.widgets.widget_factory import WidgetFactory, set_visible

MAX_CARDS = 5
_MAX_OPTIONS = 20
_LINES_IN_VIEW, _WIDTH = 12, 120
_READ_ONLY = markup.muted("This view is read-only.")
_ALWAYS = "Always allow covers only this tool with exactly these arguments, for the rest of the session."
_MAX_PLACES = 100
_TONES = {"approved": "good", "answered": "good", "denied": "bad"}


def _title(opened: RequestOpened, colour: str) -> str:
    verb = "asks" if opened.kind == "question" else "asks for approval"
    who = f"{markup.name(opened.agent, colour)} {markup.muted(verb)} " if opened.agent else ""
    danger = f" {markup.badge('dangerous', 'bad')}" if opened.concern and opened.concern.dangerous else ""
    where = labels.confinement(opened) and f" {markup.badge(labels.confinement(opened))}"
    lines = ((opened.kind != "tool" and markup.as_json(opened.detail)) or opened.detail).splitlines()
    size = f"{len(lines):,} lines" if len(lines) > _LINES_IN_VIEW else "scroll for the rest"
    # Scroll bars may be hidden, and what is below the edge will happen too.
    more = f" {markup.badge(size, 'warn')}" * (
        sum(1 + len(line) // _WIDTH for line in lines) > _LINES_IN_VIEW
    )
    return f"{who}<b>{escaped(markup.clipped(opened.title))}</b>{danger}{where}{more}"


def _detail(opened: RequestOpened) -> str:
    if not opened.detail:
        return ""
    if opened.kind == "tool":
        return markup.code(opened.detail, opened.concern.language if opened.concern else "text")
    return markup.draft(opened.detail, exact=True)


def request_html(opened: RequestOpened, colour: str = "", *, buttons: bool = False) -> str:
    """What is asked, and exactly what will happen on a yes. Without ``buttons``, it lists the options."""
    options = "" if buttons else "\n".join(labels.option_lines(opened))
    listed = options and markup.code(markup.clipped(options))
    return f'<div class="aug-request"><div>{_title(opened, colour)}</div>{_detail(opened)}{listed}</div>'


def settled_html(opened: RequestOpened, settled: RequestSettled, colour: str = "") -> str:
    """One line with the outcome, which opens to what was asked."""
    outcome = labels.outcome(opened, settled)
    edit = labels.edit(settled)
    words = [settled.text or edit, "" if settled.by in ("human", "augury") else f"(by {settled.by})"]
    summary = (
        f"{markup.badge(outcome, _TONES.get(settled.outcome, ''))} {escaped(markup.line(opened.title))} "
        + markup.muted(markup.line(" ".join(words)))
    )
    answer = markup.markdown(settled.text) if settled.text else edit and markup.code(edit)
    return f'<div class="aug-settled">{markup.folded(summary, request_html(opened, colour) + answer)}</div>'


class _Editor:
    """A field for each argument of a call. Text is edited as it is, and any other value as JSON."""

    def __init__(self, request: Request, factory: WidgetFactory) -> None:
        self._request, self._factory = request, factory
        self._fields: dict[str, Any] = {}
        self._problem = factory.html()
        self.widget = factory.box("aug-editor aug-column aug-hidden")
        self.button = factory.button("Edit", self._switch, tooltip="Change the arguments before you approve")

    def _switch(self) -> None:
        factory, given = self._factory, {} if self._fields else self._request.arguments
        self._fields = {
            name: factory.text_area(
                value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            )
            for name, value in given.items()
        }
        rows = [
            factory.box("aug-actions", factory.html("aug-argument", escaped(name)), field)
            for name, field in self._fields.items()
        ]
        self.widget.children = (factory.html(value="<b>A yes runs this instead:</b>"), *rows, self._problem)
        self._problem.value = ""
        self.button.description = "Discard edit" if rows else "Edit"
        set_visible(self.widget, bool(rows))

    def approve(self, *, remember: bool = False) -> None:
        arguments = self._request.arguments
        for name, field in self._fields.items():
            try:
                arguments[name] = field.value if isinstance(arguments[name], str) else json.loads(field.value)
            except ValueError as error:
                self._problem.value = markup.problem(f"{name} must be JSON, such as 3 or [1, 2]: {error}.")
                return
        self._request.approve(arguments=arguments if self._fields else None, remember=remember)


def _controls(request: Request, factory: WidgetFactory) -> tuple[Any, list[Any]]:
    """The card's line of text, and its rows of controls."""

    def enter() -> None:
        if words := text.value.strip():
            (request.answer if request.kind == "question" else request.deny)(words)

    if request.kind == "question":
        text = factory.field("Your answer", enter, "aug-grow")
        options = [
            factory.button(printable(markup.clipped(option, 500)), partial(request.answer, option))
            for option in request.options[:_MAX_OPTIONS]
        ]
        rows = [factory.box("aug-actions aug-options", *options)] if options else []
        return text, [*rows, factory.box("aug-actions", text, factory.button("Answer", enter, "aug-primary"))]
    no = labels.no(request.opened)
    text = factory.field(f"Reason, if you {no}", enter, "aug-grow")
    deny = factory.button(no.capitalize(), lambda: request.deny(text.value.strip()))
    if not request.tool:
        approve = factory.button("Approve", request.approve, "aug-primary")
        return text, [factory.box("aug-actions", approve, deny, text)]
    editor, remote = _Editor(request, factory), request.opened.remote
    set_visible(editor.button, bool(request.arguments) and not remote)
    approve = factory.button("Approve", editor.approve, "aug-primary")
    always = factory.button("Always allow", partial(editor.approve, remember=True))
    actions = factory.box("aug-actions aug-options", approve, always, editor.button, deny, text)
    hint = _ALWAYS + " An ACP agent's call cannot be edited." * remote
    return text, [editor.widget, actions, factory.html("aug-hint", markup.muted(hint))]


class _Card:
    """Closed, it leaves an empty ``widget``: the page would draw anew all that follows one that goes."""

    def __init__(self, request: Request, view: LiveView, colour: str, enabled: bool, about: str) -> None:
        self.place, self._factory = WidgetFactory(view.complain), WidgetFactory(view.complain)
        asked = self._factory.html(value=about + request_html(request.opened, colour, buttons=enabled))
        self.field, rows = (
            _controls(request, self._factory) if enabled else (asked, [self._factory.html(value=_READ_ONLY)])
        )
        self.widget = self.place.box("aug-card aug-column", asked, *rows)

    def close(self) -> None:
        self.widget.children, self.widget._dom_classes = (), ("aug-hidden",)
        self._factory.close()


class RequestCards:
    """The standing approvals, and a card for each open request, oldest first.

    Put ``widget`` into the view, and ``draw`` with it.
    """

    def __init__(
        self,
        view: LiveView,
        colour: Callable[[str], str] = lambda agent: "",
        about: Callable[[Request], str] = lambda request: "",
    ) -> None:
        self._about = about
        """The HTML that heads a request's card."""
        self._view, self._colour, factory = view, colour, view.factory
        self._cards: dict[Request, _Card] = {}
        self._places: list[_Card] = []
        self._standing: tuple[StandingApproval, ...] = ()
        self._moves, self._rows = 0, WidgetFactory(view.complain)
        self._more = factory.html("aug-card")
        self._list = factory.box("aug-standing aug-column")
        self._cue = factory.button("↕ A request waits for you", self._go_to_first, "aug-cue")
        self._stack = factory.box("aug-stack aug-column")
        self.widget = factory.box("aug-cards aug-column aug-hidden", self._list, self._stack, self._cue)
        factory.on_close.append(lambda: self.draw(()))

    def draw(
        self, pending: Sequence[Request], standing: Sequence[StandingApproval] = (), *, enabled: bool = True
    ) -> None:
        shown, more, standing = pending[:MAX_CARDS], len(pending) - MAX_CARDS, tuple(standing)
        gone = [self._cards.pop(request) for request in list(self._cards) if request not in shown]
        for card in gone:
            card.close()
        if gone or standing != self._standing:
            self._moves += 1
            self.widget.remove_class(f"aug-moved-{(self._moves + 1) % 2}")
            self.widget.add_class(f"aug-moved-{self._moves % 2}")
        is_tidied = not self._cards or len(self._places) > _MAX_PLACES
        unused = [card for card in self._places if is_tidied and card not in self._cards.values()]
        self._places = [card for card in self._places if card not in unused]
        for request in shown:
            if request not in self._cards:
                self._cards[request] = _Card(
                    request, self._view, self._colour(request.agent), enabled, self._about(request)
                )
                self._places.append(self._cards[request])
        self._more.value = markup.muted(f"{more:,} more will show as you answer these.") if more > 0 else ""
        self._stack.children = (*(card.widget for card in self._places), *[self._more] * (more > 0))
        for card in unused:
            card.place.close()
        if standing != self._standing:
            self._standing, self._list.children = standing, ()
            self._rows.close()
            self._list.children = tuple(self._row(yes, enabled) for yes in standing)
        set_visible(self._cue, bool(shown) and enabled)
        set_visible(self.widget, bool(shown or standing))

    def _row(self, yes: StandingApproval, enabled: bool) -> Any:
        summary = f"{markup.muted('Always allowed')} <code>{escaped(markup.line(str(yes)))}</code>"
        covered = self._rows.html("aug-grow", markup.folded(summary, markup.code(spelled(yes.arguments))))
        buttons = [self._rows.button("Revoke", yes.revoke)] if enabled else []
        return self._rows.box("aug-actions", covered, *buttons)

    def _go_to_first(self) -> None:
        # Only on a click: to take the focus unasked would send a person's typing to the wrong place.
        for card in list(self._cards.values())[:1]:
            card.field.focus()


class RequestView(LiveView):
    """A request of an agent that has no other view, such as a plain ``Auggie.run()`` in a cell."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._request = request

    def build(self) -> Sequence[Any]:
        self._cards = RequestCards(self)
        return [self._cards.widget]

    def show(self) -> None:
        super().show()
        self._request.when_settled(lambda: VIEW_THREAD.call(self.finish))

    def draw(self) -> None:
        self._cards.draw([self._request])

    def html(self) -> str:
        opened, settled = self._request.opened, self._request.settled
        return settled_html(opened, settled) if settled else request_html(opened)

    def text(self) -> str:
        return repr(self._request)

    def label(self) -> str:
        return f"Request: {self._request.title}"
