"""Changes and undos for a reader: a table, a patch, and HTML."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from augury_core.errors import printable, warn
from augury_core.runtime.text import count, cut, one_line
from augury_core.secrets import mask
from augury_core.snapshots.folder import IGNORED, Version
from augury_core.snapshots.repository import Repository
from augury_core.tools.writing import unified_diff
from augury_core.transcript.safe_html import escaped, with_fallback
from augury_core.transcript.tables import frame

if TYPE_CHECKING:
    import pandas as pd

_DRAWN_FILES, _DRAWN_CHARS, _OPEN_FILES = 50, 10_000, 5
_REST = "print(diff()) gives the rest."
_STYLE = """<style>
.aug-changes { color: var(--jp-ui-font-color1); font: 13px/1.6 var(--jp-ui-font-family, sans-serif) }
.aug-changes summary { cursor: pointer; overflow-wrap: anywhere }
.aug-changes summary::marker { color: var(--jp-ui-font-color2, #666); font-size: 10px }
.aug-changes small { color: var(--jp-ui-font-color2, #666); font-size: 12px }
.aug-changes.aug-changes.aug-changes pre { margin: 2px 0 6px 14px; padding: 4px 0; background: #8881;
  max-height: none; white-space: pre-wrap; font: 12px/1.45 var(--jp-code-font-family, monospace) }
.aug-changes pre > * { display: block; padding: 0 8px }
</style>"""
_INLINE = {
    tag: f' style="text-decoration:none;background-color:rgba({colour},0.22)"'
    for tag, colour in (("ins", "56,142,60"), ("del", "211,47,47"))
}
"""An untrusted notebook drops the sheet, and an underline would hide the underscores of code."""


@dataclass
class Change:
    """What became of one path."""

    name: str
    step: int
    agents: dict[str, None] = field(default_factory=dict)
    spans: list[tuple[Version, Version]] = field(default_factory=list)
    """Each is a before and an after. Between two of them lies a change of the user's."""
    doubt: str = ""
    """Why what is there may be the user's."""

    @property
    def before(self) -> Version:
        return self.spans[0][0]

    @property
    def after(self) -> Version:
        return self.spans[-1][1]

    @property
    def verb(self) -> str:
        return "removed" if not self.after.kind else "changed" if self.before.kind else "added"

    @property
    def obstacle(self) -> str:
        """Why it cannot be undone, as far as the past tells."""
        if gap := self.before.gap or self.after.gap:
            return f"there is no copy ({gap})"
        if len(self.spans) > 1:
            return "you changed it between the agents' steps"
        return self.doubt if self.after.kind else ""


@dataclass(frozen=True)
class Diff:
    """The agents' changes. A notebook draws it, and ``str()`` gives it whole, as unified diffs."""

    changes: Sequence[Change]
    not_covered: dict[str, str]
    """Why, by path."""
    _repository: Repository

    @property
    def summary(self) -> str:
        return f"{count(len(self.changes), 'file')} changed"

    @property
    def warning(self) -> str:
        """What is left out although nobody asked for that."""
        return _listed("Not covered", {k: why for k, why in self.not_covered.items() if why != IGNORED})

    def frame(self) -> "pd.DataFrame":
        rows = [
            {"path": c.name, "change": c.verb, "kind": c.after.kind or c.before.kind, "step": c.step}
            | {"agent": ", ".join(c.agents), "note": c.obstacle or c.doubt}
            for c in self.changes
        ]
        table = frame(rows, "path change kind agent step note")
        table.attrs["not_covered"] = self.not_covered
        if self.warning:
            warn(self.warning)
        return table

    def __repr__(self) -> str:
        named = [f"  {change.verb} {one_line(change.name)}" for change in self.changes[:_DRAWN_FILES]]
        return "\n".join(filter(None, [self.summary, *named, self.warning]))

    def _patches(self, changes: Sequence[Change]) -> Iterator[tuple[Change, str]]:
        versions = (version for change in changes for span in change.spans for version in span)
        contents = self._repository.get({version.blob for version in versions if not version.gap} - {""})
        for change in changes:
            patch = ""
            for before, after in change.spans:
                old, new = contents.get(before.blob, b""), contents.get(after.blob, b"")
                if before.gap or after.gap:
                    continue
                if before.kind and after.kind and before[:2] != after[:2]:
                    patch += f"{before.kind} {before.mode:o} became {after.kind} {after.mode:o}\n"
                if old != new and (b"\0" in old or b"\0" in new):
                    patch += f"Binary: {len(old):,} bytes became {len(new):,}\n"
                elif old != new:
                    patch += unified_diff("", old, new).split("\n", 2)[2]
            yield change, printable(mask(patch))

    def __str__(self) -> str:
        return self._text(list(self._patches(self.changes)), sys.maxsize)

    def _text(self, shown: Sequence[tuple[Change, str]], chars: int) -> str:
        patches = "\n".join(
            f"--- {one_line(change.name, 999) if change.before.kind else '/dev/null'}\n"
            f"+++ {one_line(change.name, 999) if change.after.kind else '/dev/null'}\n"
            f"{patch}{change.obstacle and f'Cannot be undone: {change.obstacle}'}".rstrip("\n")
            for change, patch in shown
        )
        rest = _REST * (len(self.changes) > len(shown) or len(patches) > chars)
        gaps = _listed("Not covered", self.not_covered)
        return "\n".join(filter(None, [self.summary, cut(patches, chars), rest, gaps]))

    def html(self) -> str:
        """Without the summary."""
        return self._html(list(self._patches(self.changes[:_DRAWN_FILES])))

    def _html(self, shown: Sequence[tuple[Change, str]]) -> str:
        parts = []
        for change, patch in shown:
            marks = [line[:1] for line in patch.split("\n")]
            size = f"+{marks.count('+')} -{marks.count('-')}" if "@" in marks else ""
            obstacle = change.obstacle and f"cannot be undone: {change.obstacle}"
            facts = [change.verb, size, ", ".join(change.agents), f"step id {change.step}", obstacle]
            rows = ""
            for line in cut(patch, _DRAWN_CHARS).split("\n"):
                tag = {"+": "ins", "-": "del", " ": "span"}.get(line[:1], "small")
                rows += line and f"<{tag}{_INLINE.get(tag, '')}>{escaped(line)}\n</{tag}>"
            rows += f"<small>{_REST}</small>" * (len(patch) > _DRAWN_CHARS)
            parts.append(
                f"<details{' open' * (len(self.changes) <= _OPEN_FILES)}><summary>"
                f"<b>{escaped(change.name)}</b> <small>{escaped(' · '.join(filter(None, facts)))}"
                f"</small></summary>{rows and f'<pre>{rows}</pre>'}</details>"
            )
        more = f"changes() lists all {len(self.changes):,}. " * (len(self.changes) > _DRAWN_FILES)
        parts.append(f"<small>{more}{escaped(_listed('Not covered', self.not_covered))}</small>")
        return f'{_STYLE}<div class="aug-changes mathjax_ignore tex2jax_ignore">{"".join(parts)}</div>'

    def _repr_html_(self) -> str:
        shown = list(self._patches(self.changes[:_DRAWN_FILES]))
        page = f'<div class="aug-changes"><b>{self.summary}</b></div>{self._html(shown)}'
        return with_fallback(page, self._text(shown, _DRAWN_CHARS))


@dataclass(frozen=True)
class UndoResult:
    """What ``undo()`` did. ``undo(to=result.step)`` takes that back."""

    restored: list[str]
    conflicts: dict[str, str]
    """The paths that were left as they are, and why."""
    step: int

    def __repr__(self) -> str:
        done = f"Put back {count(len(self.restored), 'file')}."
        back = f"undo(to={self.step}) takes that back." * bool(self.restored)
        return " ".join(filter(None, [done, back, _listed("Left alone", self.conflicts)]))


def _listed(heading: str, reasons: dict[str, str]) -> str:
    first = sorted(reasons.items(), key=lambda item: item[1] == IGNORED)[:8]
    named = ", ".join(f"{one_line(path)} ({one_line(why, 400)})" for path, why in first)
    return named and f"{heading}: {named}{f' and {len(reasons) - 8:,} more' * (len(reasons) > 8)}."
