"""The line in which the person writes to a team."""

from collections.abc import Callable
from functools import partial
from typing import Any

from augury_core.runtime.text import shared_start
from augury_nb.widgets.widget_factory import WidgetFactory, set_visible

_HINT = "Message everyone, or @agent …"
_HEAD = "The start of your next message. Click to edit it."
_FIELDS = 3
"""One is in use, one may still report what was typed into it, and one is free to be written to."""


class Composer:
    """Fields that take turns, since writing to a field wipes what the browser has not yet reported.

    What is typed between Enter and the turn of the next field is reported as the focus leaves. It stands
    before that field as the head of the next message, because the person is typing there by then.
    """

    def __init__(self, factory: WidgetFactory, send: Callable[[str], object]) -> None:
        self._factory, self._send = factory, send
        self._head = factory.button("", lambda: self._show(self._text), "aug-hidden", _HEAD)
        self._fields = [
            factory.field("" if n else _HINT, partial(self._enter, n), "aug-grow" + " aug-hidden" * bool(n))
            for n in range(_FIELDS)
        ]
        self._shown = self._fields[0]
        self._entered: Any = None
        """A field out of use whose Enter has come before its text, as it does on a slow connection."""
        for field in self._fields:
            field.observe(self._reported, "value")
        button = factory.button("Send", self._submit)
        self.widget = factory.box("aug-composer aug-actions", self._head, *self._fields, button)

    @property
    def _text(self) -> str:
        return str(self._head.description + self._shown.value)

    def mention(self, agent: str) -> None:
        self._show(self._text if f"@{agent} " in self._text else f"@{agent} {self._text}")

    def _enter(self, number: int) -> None:
        if self._fields[number] is self._shown or self._head.description:
            self._submit()
        else:
            self._entered = self._fields[number]

    def _submit(self) -> None:
        if text := self._text.strip():
            self._send(text)
            self._set_head("")
            if self._shown.value:
                self._show("")

    def _reported(self, change: Any) -> None:
        if change.owner is not self._shown:
            kept = shared_start(change.old, change.new)
            self._set_head(self._head.description.removesuffix(change.old[kept:]) + change.new[kept:])
            if change.owner is self._entered:
                self._entered = None
                self._factory.attempt(self._submit)

    def _set_head(self, text: str) -> None:
        self._head.description = text
        set_visible(self._head, bool(text))

    def _show(self, text: str) -> None:
        last, self._entered = self._shown, None
        self._shown = self._fields[(self._fields.index(last) + 1) % _FIELDS]
        self._set_head("")
        with self._shown.hold_sync():
            self._shown.value, self._shown.placeholder = text, _HINT
            set_visible(self._shown, True)
        self._shown.focus()
        with last.hold_sync():
            last.placeholder = ""
            set_visible(last, False)
