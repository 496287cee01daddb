"""Replay: the same inputs give the same events again, with no model, no key and no cost."""

import hashlib
import json
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from augury_core import frontend, secrets
from augury_core.errors import ReplayError, ValidationError, warn
from augury_core.events import Event
from augury_core.store.recording_file import Entry, RecordingFile

MODES = ("on", "only", "refresh", "off")
DEFAULT_FILE = "augury-recording.jsonl"
Which = tuple[str, str | None]
File = str | os.PathLike[str] | None


@dataclass
class Take:
    """One run, or one turn of a session, as a recording sees it."""

    key: str
    named_model: str | None
    """``None`` where the user named no model, so that a recording of any model matches."""
    about: str
    done_in_cell: list["Take"] | None = field(default=None, repr=False)
    replay: list[Event] | None = None
    """The recorded events. ``None`` if the work has to be done."""
    model: str = ""
    events: Callable[[], Iterable[Event]] = field(default=list, repr=False)

    def entry(self) -> Entry:
        return Entry.of(self.key, self.model, secrets.mask(self.about), list(self.events()))


class Recorder:
    def __init__(self) -> None:
        self._mode = "off"
        self._path: Path | None = None
        self._file: RecordingFile | None = None
        self._lock = threading.RLock()
        self._done: dict[object, list[Take]] = {}
        """By cell, for ``save``. A cell that is run again starts afresh, as its output does."""
        self._slots: dict[Which, dict[tuple[object, int], int]] = {}
        """Which of a key's entries belongs to a cell's first, second, ... use of it."""
        self._execution: object = None
        self._uses: Counter[Which] = Counter()
        self._refreshed: set[Which] = set()

    @property
    def mode(self) -> str:
        """``AUGURY_REPLAY`` wins, so that CI can forbid model calls whatever a notebook says."""
        return _checked(os.environ.get("AUGURY_REPLAY", "").lower() or self._mode, "AUGURY_REPLAY")

    @property
    def path(self) -> Path:
        return (
            self._path or Path(os.environ.get("AUGURY_REPLAY_FILE") or DEFAULT_FILE).expanduser().absolute()
        )

    def use(self, mode: str = "on", file: File = None) -> None:
        """Switch recordings ``on``, to ``only`` or ``refresh``, or ``off``, for every agent and team.

        >>> augury_core.replay("on", "analysis.jsonl")
        """
        with self._lock:
            self._mode = _checked(mode, "The mode")
            self._path = Path(file).expanduser().absolute() if file else self.path
            self._file = None
            for counts in (self._slots, self._uses, self._refreshed):
                counts.clear()
            if self.mode != "off":
                self._opened()

    def save(self, file: File = None) -> int:
        """Record what this kernel has run so far, and return how many runs and turns that is."""
        with self._lock:
            path = Path(file).expanduser().absolute() if file else self.path
            recording = self._opened() if path == self.path else RecordingFile(path)
            takes = [take for takes in self._done.values() for take in takes]
            entries = [take.entry() for take in takes]
            for take in takes:
                recording.drop(take.key, take.named_model)
            if entries:
                recording.add(*entries)
            return len(entries)

    def begin(self, inputs: Callable[[], object], named_model: str | None, about: str) -> Take | None:
        """Look the inputs up. ``None`` where nothing could ever be recorded, which costs nothing."""
        mode, notebook = self.mode, frontend.current()
        execution, cell = notebook.execution(), notebook.cell()
        if mode == "off" and execution is None:
            return None
        spelled = secrets.mask(json.dumps(inputs(), sort_keys=True, default=str))
        take = Take(hashlib.sha256(spelled.encode()).hexdigest()[:32], named_model, about)
        with self._lock:
            if execution != self._execution:
                self._execution, self._uses, self._refreshed = execution, Counter(), set()
                self._done[cell] = []
            take.done_in_cell = self._done.get(cell)
            if mode in ("on", "only"):
                take.replay = self._recorded(take, cell, only=mode == "only")
        return take

    def _recorded(self, take: Take, cell: object, *, only: bool) -> list[Event] | None:
        """A cell that is run again gets what it got before. One that asks again and again is sampling."""
        which = (take.key, take.named_model)
        found = [e for e in self._opened().entries.get(take.key, []) if take.named_model in (None, e.model)]
        in_cell, slots = self._uses[which], self._slots.setdefault(which, {})
        self._uses[which] += 1
        slot = slots.setdefault((cell, in_cell), len(slots))
        if only and not found:
            raise ReplayError(
                f"{self.path} has no recording of {take.about[:80]!r} with these inputs, and replay is set "
                "to `only`. If the prompt, type, functions, history or model changed, record it with `on`."
            )
        if in_cell >= len(found) and not only:
            return None
        entry = found[slot if slot < len(found) else in_cell % len(found)]
        take.model = entry.model
        return entry.events()

    def keep(self, take: Take, model: str, events: Callable[[], Iterable[Event]]) -> None:
        """The work of ``take`` is done, or was replayed."""
        take.model, take.events = take.model or model, events
        with self._lock:
            if take.done_in_cell is not None:
                take.done_in_cell.append(take)
            if take.replay is not None or self.mode not in ("on", "refresh"):
                return
            try:
                if self.mode == "refresh" and (take.key, take.named_model) not in self._refreshed:
                    self._refreshed.add((take.key, take.named_model))
                    self._opened().drop(take.key, take.named_model)
                self._opened().add(take.entry())
            except ReplayError as error:  # The answer is paid for, so it must not be lost to this.
                warn(str(error))

    def _opened(self) -> RecordingFile:
        if self._file is None or self._file.path != self.path:
            self._file = RecordingFile(self.path)
        return self._file


def _checked(mode: str, what: str) -> str:
    if mode not in MODES:
        raise ValidationError(f"{what} must be one of {', '.join(MODES)}, not {mode!r}.")
    return mode


RECORDER = Recorder()
replay = RECORDER.use
