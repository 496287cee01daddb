"""``review``: one row at a time, to confirm or correct with a key."""

import os
import string
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import ipywidgets as w
import pandas as pd

from augury_core.comparison.judgements import Judgements, Order
from augury_core.comparison.statistics import Interval
from augury_core.errors import AugmentError, ValidationError
from augury_core.prompts.images import image
from augury_core.results.labels import as_data, as_text, counted
from augury_core.runtime.text import count, shared_start
from augury_core.transcript.safe_html import escaped
from augury_nb.widgets import markup
from augury_nb.widgets.live_view import LiveView
from augury_nb.widgets.view_thread import VIEW_THREAD
from augury_nb.widgets.widget_factory import set_class, set_visible

_KEYS = "1234567890" + string.ascii_letters + "!#$%&()*+,-.:;<=>?@[]_{}|"
_ORDERS: dict[Order, str] = {"doubtful": "Doubtful first", "random": "Random sample"}
_PASTED = 24
"""More characters at once than this were not typed as keys."""


def review(
    labelled: Any,
    path: str | os.PathLike[str],
    *,
    order: Order | None = None,
    return_type: Any = None,
    columns: str | Sequence[str] | None = None,
    text: str | Sequence[str] | None = None,
) -> "Review":
    """A widget in which to confirm or correct the rows that ``map`` labelled. It saves at each key.

    >>> review(agent.map(tickets, "Classify: {text}", Label), "corrections.csv")

    Args:
        path: The CSV file of the judgements. One that exists is gone on with.
        order: ``"doubtful"`` or ``"random"``. The default is the first if there is a ``confidence`` or an
            ``agreement`` to go by.
        return_type: The type of the answers, for a frame that has lost its manifest.
        columns: The columns to judge. By default, those of the type.
        text: The columns to show. By default, those of the prompt.
    """
    if order not in (None, *_ORDERS):
        raise ValidationError(f'order must be "doubtful" or "random", not {order!r}.')
    judgements = Judgements(labelled, path, return_type, columns, text)
    return Review(judgements, order or ("doubtful" if judgements.has_doubts else "random"))


class Review:
    """What ``review`` returns. End a cell with it to see the widget."""

    def __init__(self, judgements: Judgements, order: Order) -> None:
        self._judgements, self._order = judgements, order

    @property
    def frame(self) -> pd.DataFrame:
        """The frame with the corrections, and ``review_status``: confirmed, corrected or missing."""
        return self._judgements.corrected()

    @property
    def checked(self) -> pd.DataFrame:
        """The rows of ``frame`` that were judged, for ``examples=`` and ``gold=``."""
        return self.frame.iloc[self._judgements.judged_rows()]

    @property
    def accuracy(self) -> Interval:
        """The model's ``value``, ``low`` and ``high`` in the random sample. NaN before there is one."""
        self._judgements.reload()
        return self._judgements.accuracy()

    def __repr__(self) -> str:
        return f"<review: {_progress(self._judgements)}>"

    def _ipython_display_(self) -> None:
        ReviewView(self._judgements, self._order).show()


def _progress(judgements: Judgements) -> str:
    total, sample = count(len(judgements.rows["random"]), "row"), len(judgements.sample())
    figure = "accuracy {:.1%} (95% interval {:.1%} to {:.1%})".format(*judgements.accuracy())
    accuracy = f"{figure} in a random sample of {sample:,}" if sample else "accuracy needs a random sample"
    return f"{len(judgements.judged_rows()):,} of {total} judged · {accuracy}"


def _label(value: Any) -> str:
    return "(none)" if value is None else str(value) if isinstance(value, bool) else as_text(value)


class ReviewView(LiveView):
    """Keys go into a text area that cannot be seen, and the kernel reads what was added to it or taken away.

    It is never cleared, which would race with the next key. And unlike a line of text, it has Enter in its
    value, so that Enter cannot overtake the letters before it.
    """

    stays_live = True
    sheets = ("review",)

    def __init__(self, judgements: Judgements, order: Order) -> None:
        super().__init__(judgements)
        self._judgements, self._fields = judgements, judgements.fields
        self._steps = counted(self._fields)
        self._keys = {name: _keys(field.choices) for name, field in self._fields.items()}
        self._past: list[tuple[int, Order]] = []
        self._last = ""
        self._typed: str | None = None
        """The search or the value that is being typed. While there is none, each key acts alone."""
        self._advance(order)

    def build(self) -> Sequence[Any]:
        factory = self.factory

        def button(label: str, action: Any, classes: str = "") -> Any:
            return factory.button(label, partial(self._act, action, refocus=True), classes, tooltip=label)

        self._head, self._typing = factory.html("aug-grow"), factory.html("aug-grow")
        self._body = factory.html()
        self._orders = {
            order: button(label, partial(self._advance, order)) for order, label in _ORDERS.items()
        }
        self._names = {name: button(name, partial(self._select, name)) for name in self._fields}
        self._choices = [
            (name, choice, button(markup.line(_label(choice)), partial(self._pick, choice), "aug-choice"))
            for name, field in self._fields.items()
            for choice in field.choices
        ]
        caps = ""
        for name, choice, widget in self._choices:
            if key := next((key for key, each in self._keys[name].items() if each is choice), ""):
                widget.add_class(f"aug-key-{ord(key)}")
                caps += f'.aug .aug-choice.aug-key-{ord(key)}::before{{content:"\\{ord(key):x}"}}'
        self._input = factory.own(w.Textarea(" " * 500, tooltip="Keys of the review"), "aug-keys")
        self._input.observe(
            lambda c: VIEW_THREAD.call(partial(self._act, partial(self._read, c.old, c.new))), "value"
        )
        self._skip = button("Skip", self._move_on)
        confirm = button("Confirm", partial(self._press, "\n"), "aug-primary")
        keyboard = factory.box("aug-keyboard aug-grow", self._typing, self._input)
        panel = factory.box(
            "aug-review aug-column",
            factory.box("aug-actions aug-options", self._head, *self._orders.values()),
            factory.box("aug-actions aug-options", keyboard, confirm, button("Back", self._back), self._skip),
            self._body,
            factory.box(
                "aug-actions aug-options" + " aug-hidden" * (len(self._names) < 2), *self._names.values()
            ),
            factory.box("aug-choices", *(widget for *_, widget in self._choices)),
        )
        return [factory.html("aug-hidden", f"<style>{caps}</style>"), panel]

    def draw(self) -> None:
        self._head.value, self._body.value, self._typing.value = self.html(), self._row_html(), self._hint()
        set_visible(self._skip, self._order == "doubtful")
        for widget in (*self._orders.values(), *self._names.values()):
            set_class(widget, "aug-chosen", widget in (self._orders[self._order], self._names[self._field]))
        matches = self._matches()
        chosen = matches[:1] if self._typed else [self._draft.get(self._field, self)]
        for name, choice, widget in self._choices:
            set_visible(widget, self._row is not None and name == self._field and choice in matches)
            set_class(widget, "aug-chosen", choice in chosen)

    def html(self) -> str:
        others = self._judgements.elsewhere()
        rest = f" · {count(others, 'judgement')} of rows that are not in this frame" * bool(others)
        return f"<b>{escaped(self._judgements.file.path.name)}</b> {_progress(self._judgements)}{rest}"

    def text(self) -> str:
        return _progress(self._judgements) + "\nJudging needs a notebook with widgets." * (not self.live)

    def _row_html(self) -> str:
        judgements, row = self._judgements, self._row
        last = f"<div>{markup.muted(self._last or 'Each judgement is saved at once.')}</div>"
        if row is None:
            return last + markup.notice("No row is left in this order.")
        lines = [(name, _cell_html(judgements.cell(name, row))) for name in judgements.text]
        given = judgements.given(row)
        for name in self._fields:
            value = f"<b>{escaped(_shown(given[name]))}</b>" if given else markup.badge("failed", "bad")
            if name in self._draft and (not given or self._draft[name] != given[name]):
                value += f" → <b>{escaped(_shown(self._draft[name]))}</b>"
            lines.append((name, value + f" {markup.badge('judged before')}" * bool(judgements.judged(row))))
        for name in ("confidence", "agreement", "error", "reasoning"):
            if (extra := judgements.extra(name, row)) is not None:
                shown = f"{extra:.0%}" if isinstance(extra, float) else _shown(extra)
                lines.append((name, escaped(shown)))
        cells = "".join(f"{markup.muted(name)}<div>{html}</div>" for name, html in lines)
        return f'{last}<div class="aug-judged">{cells}</div>'

    def _hint(self) -> str:
        if self._typed is not None:
            typed = f'<span class="aug-typed">{escaped(self._typed)}</span>'
            hint = f"{markup.muted(self._field + ':')} {typed}"
        else:
            field = self._fields[self._field]
            how = f"a key corrects · <b>/</b> {'types' if field.is_open else 'searches'}"
            hint = f"<b>Enter</b> confirms · {'typing corrects' if self._takes_typing() else how}"
            hint += " · <b>Space</b> next field" * (len(self._fields) > 1) + " · <b>Backspace</b> goes back"
        idle = '<span class="aug-idle">Click here to use the keyboard</span>'
        return f'{idle}<span class="aug-ready">{hint}</span>'

    def _act(self, action: Any, refocus: bool = False) -> None:
        self.complain(None)
        try:
            action()
        except AugmentError as error:
            self.complain(error)
        if refocus:
            self._input.focus()
        self.changed()
        self.save(when_quiet=True)

    def _read(self, old: str, new: str) -> None:
        start = shared_start(old, new)
        end = shared_start(old[start:][::-1], new[start:][::-1])
        added = new[start : len(new) - end]
        if len(added) > _PASTED:
            self._typed = (self._typed or "") + " ".join(added.split())
            return
        for key in "\b" * (len(old) - start - end) + added:
            self._press(key)

    def _press(self, key: str) -> None:
        field, typed = self._fields[self._field], self._typed
        if key == "\b" and typed is None:
            self._back()
        elif key == "\b":
            self._typed = typed[:-1] if typed else None
        elif self._row is None:
            return
        elif key == "\n" and not typed:
            self._save()
        elif key == "\n":
            matches = [] if field.is_open else self._matches()
            self._pick(matches[0] if matches else field.read(typed))
        elif typed is not None:
            self._typed = typed + key
        elif key == " ":
            names = list(self._fields)
            self._select(names[(names.index(self._field) + 1) % len(names)])
        elif key == "/" or self._takes_typing():
            self._typed = key.strip("/")
        elif key in self._keys[self._field]:
            self._pick(self._keys[self._field][key])
        else:
            raise ValidationError(f"No choice has the key {key!r}. Press / to search.")

    def _takes_typing(self) -> bool:
        return self._fields[self._field].is_open and not self._keys[self._field]

    def _matches(self) -> list[Any]:
        """The choices that hold each word of what is typed. The shortest is first, so an exact one wins."""
        words, choices = (self._typed or "").casefold().split(), self._fields[self._field].choices
        found = [choice for choice in choices if all(word in _label(choice).casefold() for word in words)]
        return sorted(found, key=lambda choice: len(_label(choice)))

    def _select(self, name: str) -> None:
        self._field, self._typed = name, None

    def _pick(self, value: Any) -> None:
        self._draft[self._field] = value
        later = self._steps[self._steps.index(self._field) + 1 :] if self._field in self._steps else []
        if rest := later or [name for name in self._fields if name not in self._draft]:
            self._select(rest[0])
        else:
            self._save()

    def _save(self) -> None:
        if (row := self._row) is not None:
            self._judgements.judge(row, self._draft, self._order)
            verb = "Confirmed" if self._draft == self._judgements.given(row) else "Corrected to"
            value = markup.line(", ".join(_label(self._draft[name]) for name in self._steps), 60)
            about = _shown(self._judgements.cell(self._judgements.text[0], row))
            self._last = f"{verb} {value}: {markup.line(about, 60)}"
            self._move_on()

    def _move_on(self) -> None:
        if self._row is not None:
            self._past.append((self._row, self._order))
            self._advance(self._order, self._row)

    def _back(self) -> None:
        if self._past:
            self._open(*self._past.pop())

    def _advance(self, order: Order, after: int | None = None) -> None:
        rows = self._judgements.rows[order]
        at = 0 if after is None or order == "random" else rows.index(after) + 1
        left = (row for row in rows[at:] + rows[:at] if self._judgements.is_open(row, order))
        self._open(next(left, None), order)

    def _open(self, row: int | None, order: Order) -> None:
        self._row, self._order = row, order
        self._draft = {} if row is None else dict(self._judgements.judged(row) or self._judgements.given(row))
        self._select(self._steps[0])


def _cell_html(cell: Any) -> str:
    if not isinstance(cell, str | os.PathLike):  # Text that names a file stays text.
        with suppress(ValidationError):
            return f'<img alt="picture" src="{image(cell).url}">'
    return escaped(_shown(cell))


def _shown(cell: Any) -> str:
    return markup.clipped(_label(as_data(cell)))


def _keys(choices: list[Any]) -> dict[str, Any]:
    """A key for each choice. Yes and no have their initials, and a choice of one character is its own key."""
    if choices == [None]:
        return {}
    own = [{"True": "y", "False": "n", "(none)": "-"}.get(label, label) for label in map(_label, choices)]
    fits = len(set(own)) == len(own) and all(len(key) == 1 and key in _KEYS for key in own)
    return dict(zip(own if fits else _KEYS, choices, strict=False))
