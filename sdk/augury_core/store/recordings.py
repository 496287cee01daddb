"""Replay: the same inputs give the same events again, with no model, no key and no cost."""

import hashlib
import json
import os
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from augury_core import frontend, secrets
from augury_core.errors import ReplayError, ValidationError
from augury_core.events import Event
from augury_core.store.recording_file import Entry, RecordingFile

MODES = ("on", "only", "refresh", "off")
DEFAULT_FILE = "augury-recording.jsonl"
File = str | os.PathLike[str] | None


@dataclass
class Take:
    """One run, or one turn of a session, as a recording sees it."""

    key: str
    named_model: str | None
    """``None`` where the user named no model, so that a recording of any model matches."""
    about: str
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
        self._done: list[Take] = []
        self._refreshed: set[tuple[str, str | None]] = set()
        self._uses: Counter[tuple[str, str | None]] = Counter()
        self._uses_in_cell: Counter[tuple[str, str | None]] = Counter()
        self._cell: object = None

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
            for counts in (self._uses, self._uses_in_cell, self._refreshed):
                counts.clear()
            if self.mode != "off":
                self._opened()

    def save(self, file: File = None) -> int:
        """Record what this kernel has run so far, and return how many runs and turns that is."""
        with self._lock:
            path = Path(file).expanduser().absolute() if file else self.path
            recording = self._opened() if path == self.path else RecordingFile(path)
            entries = [take.entry() for take in self._done]
            for take in self._done:
                recording.drop(take.key, take.named_model)
            if entries:
                recording.add(*entries)
            return len(entries)

    def begin(self, inputs: Callable[[], object], named_model: str | None, about: str) -> Take | None:
        """Look the inputs up. ``None`` where nothing could ever be recorded, which costs nothing."""
        mode, cell = self.mode, frontend.current().execution()
        if mode == "off" and cell is None:
            return None
        spelled = secrets.mask(json.dumps(inputs(), sort_keys=True, default=str))
        take = Take(hashlib.sha256(spelled.encode()).hexdigest()[:32], named_model, about)
        if mode in ("on", "only"):
            with self._lock:
                take.replay = self._recorded(take, cell, only=mode == "only")
        return take

    def _recorded(self, take: Take, cell: object, *, only: bool) -> list[Event] | None:
        """A cell that is run again gets what it got before. One that asks again and again is sampling."""
        if cell != self._cell:
            self._cell, self._uses_in_cell = cell, Counter()
        which = (take.key, take.named_model)
        found = [e for e in self._opened().entries.get(take.key, []) if take.named_model in (None, e.model)]
        overall, in_cell = self._uses[which], self._uses_in_cell[which]
        self._uses[which] += 1
        self._uses_in_cell[which] += 1
        if only and not found:
            raise ReplayError(
                f"{self.path} has no recording of {take.about[:80]!r} with these inputs, and replay is set "
                "to `only`. If the prompt, type, functions, history or model changed, record it with `on`."
            )
        if in_cell >= len(found) and not only:
            return None
        entry = found[overall % len(found)]
        take.model = entry.model
        return entry.events()

    def keep(self, take: Take, model: str, events: Callable[[], Iterable[Event]]) -> None:
        """The work of ``take`` is done, or was replayed."""
        take.model, take.events = take.model or model, events
        with self._lock:
            if frontend.current().execution() is not None:
                self._done.append(take)
            if take.replay is not None or self.mode not in ("on", "refresh"):
                return
            try:
                if self.mode == "refresh" and (take.key, take.named_model) not in self._refreshed:
                    self._refreshed.add((take.key, take.named_model))
                    self._opened().drop(take.key, take.named_model)
                self._opened().add(take.entry())
            except ReplayError as error:  # The answer is paid for, so it must not be lost to this.
                warnings.warn(str(error), stacklevel=1)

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
