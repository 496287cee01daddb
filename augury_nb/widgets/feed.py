"""The scrolling list of a session's entries. A new entry costs the same however many came before it."""

from collections.abc import Callable
from typing import Any

from augury_nb.widgets import markup
from augury_nb.widgets.parts import Parts, set_visible
from augury_nb.widgets.timeline import Entry, Timeline

PAGE = 50
MOUNTED_PAGES = 3
"""Full pages on the screen, above the one that is filling."""


class Feed:
    """Full pages share one widget. An entry of the last page has its own, so that it alone is sent."""

    def __init__(self, parts: Parts, timeline: Timeline, changed: Callable[[], object]) -> None:
        self._parts, self._timeline, self._changed = parts, timeline, changed
        self._filter: tuple[str | None, str] = (None, "")
        self._matches: list[Entry] = []
        self._looked_at = 0
        self._first_page: int | None = None
        """Set once the person has asked for earlier entries, which then stay."""
        self._slots: list[Any] = []
        self._earlier = parts.button("Show earlier", self._show_earlier, "aug-earlier")
        self._pages, self._last_page = parts.html(), parts.box("aug-column")
        self._foot = parts.html("aug-arriving")
        entries = parts.box("aug-entries aug-column", self._earlier, self._pages, self._last_page, self._foot)
        self.widget = parts.box("aug-feed aug-grow", entries)

    def draw(self, thread: str | None, search: str) -> None:
        """Show one thread, or with ``None`` everything, narrowed to what holds the text ``search``."""
        self._select(thread, search.strip().casefold())
        start, frozen = self._start_page() * PAGE, self._full_pages() * PAGE
        set_visible(self._earlier, start > 0)
        self._pages.value = "".join(entry.html for entry in self._matches[start:frozen])
        last = self._matches[frozen:]
        self._slots += [self._parts.html() for _ in range(len(last) - len(self._slots))]
        for slot, entry in zip(self._slots, last, strict=False):
            slot.value = entry.html
        self._last_page.children = tuple(self._slots[: len(last)])
        self._foot.value = self._foot_html(thread, search.strip())

    def _select(self, thread: str | None, search: str) -> None:
        if (thread, search) != self._filter:
            self._filter, self._matches, self._looked_at, self._first_page = (thread, search), [], 0, None
        self._matches += [
            entry
            for entry in self._timeline.entries[self._looked_at :]
            if thread in (None, entry.thread)
            and (not search or any(search in words.casefold() for words in entry.words))
        ]
        self._looked_at = len(self._timeline.entries)

    def _foot_html(self, thread: str | None, search: str) -> str:
        if search:
            found = len(self._matches)
            note = f"{found or 'No'} {'match' if found == 1 else 'matches'} for “{markup.line(search)}”"
        elif thread is None and (arriving := self._timeline.arriving_html()):
            return arriving
        else:
            note = "" if self._matches else "No messages yet"
        return note and f'<div class="aug-note">{markup.muted(note)}</div>'

    def _full_pages(self) -> int:
        return len(self._matches) // PAGE

    def _start_page(self) -> int:
        return max(0, self._full_pages() - MOUNTED_PAGES) if self._first_page is None else self._first_page

    def _show_earlier(self) -> None:
        self._first_page = max(0, self._start_page() - MOUNTED_PAGES)
        self._changed()
