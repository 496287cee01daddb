"""A recording on disk: JSON Lines, with a line for each run and for each turn of a session."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from augury_core.errors import ReplayError
from augury_core.events import Event
from augury_core.events.codec import from_data, to_json
from augury_core.runtime.files import home, private_folder, replacing
from augury_core.store.identity import Place, digest

FORMAT = 2
_REWRITE_RATIO = 16
"""A rewrite may cost this many times the bytes that were added since the last one."""


@dataclass(frozen=True)
class Entry:
    key: str
    model: str
    place: Place
    line: str

    @classmethod
    def of(cls, key: str, model: str, about: str, events: list[Event], place: Place | None = None) -> "Entry":
        head = json.dumps({"format": FORMAT, "about": about[:80], "model": model, "key": key, "place": place})
        return cls(key, model, place or {}, f'{head[:-1]}, "events": [{",".join(map(to_json, events))}]}}')

    @property
    def id(self) -> str:
        return digest(self.line, masked=False)

    def events(self) -> list[Event]:
        return [from_data(data) for data in json.loads(self.line)["events"]]


class RecordingFile:
    """Several processes may add to it. A line is replaced by appending, and goes at the next ``tidy``."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: dict[str, list[Entry]] = {}
        self._unwritten = ""
        self._untidy_bytes = 0
        """What was added since a line was first replaced."""
        for entry in self._read():
            self.entries.setdefault(entry.key, []).append(entry)

    def add(self, entries: Sequence[Entry], replaced: Sequence[Entry] = ()) -> None:
        for old in replaced:
            self.entries[old.key] = [entry for entry in self.entries.get(old.key, []) if entry != old]
            self._unwritten += json.dumps({"format": FORMAT, "forget": old.id}) + "\n"
        for entry in entries:
            self.entries.setdefault(entry.key, []).append(entry)
            self._unwritten += f"{entry.line}\n"
        with self._writing():
            if self._ends_in_mid_line():
                self._rewrite()
            with self.path.open("ab") as file:
                file.write(self._unwritten.encode())
        self._untidy_bytes += len(self._unwritten) if self._untidy_bytes or replaced else 0
        self._unwritten = ""

    def tidy(self, *, if_cheap: bool = False) -> None:
        """Take the replaced lines out of the file."""
        if self._untidy_bytes and self.path.exists():
            with self._writing():
                if not if_cheap or self.path.stat().st_size <= self._untidy_bytes * _REWRITE_RATIO:
                    self._rewrite()

    def _rewrite(self) -> None:
        entries = self._read()  # Afresh, for the lines of other processes.
        with replacing(self.path.resolve()) as file:
            file.write("".join(f"{entry.line}\n" for entry in entries).encode())
        self._untidy_bytes = 0

    def _ends_in_mid_line(self) -> bool:
        with self.path.open("ab+") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            return file.read(1) not in (b"", b"\n")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        from filelock import FileLock

        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # Not beside the recording, where it would end up in version control.
            with FileLock(private_folder(home() / "locks") / f"{digest(self.path.resolve())}.lock"):
                yield
        except OSError as error:
            raise ReplayError(f"Cannot write the recording {self.path}: {error}.") from None

    def _read(self) -> list[Entry]:
        try:
            text = self.path.read_text(encoding="utf-8-sig") if self.path.exists() else ""
        except (OSError, UnicodeDecodeError) as error:
            raise ReplayError(f"Cannot read the recording {self.path} as UTF-8 text: {error}.") from None
        lines = text.split("\n")
        # A process that is killed while it appends leaves the start of a line, without its end.
        if re.match(r'\{"format": \d', lines[-1]) and not lines[-1].endswith("}]}"):
            lines.pop()
        parsed = [self._parse(line.strip(), number) for number, line in enumerate(lines, 1) if line.strip()]
        entries, forgotten = [], set()
        for found in reversed(parsed):
            if isinstance(found, str):
                forgotten.add(found)
            elif not (forgotten and found.id in forgotten):
                entries.append(found)
        return entries[::-1]

    def _parse(self, line: str, number: int) -> Entry | str:
        """An entry, or the id of an earlier one to forget."""
        try:
            data = json.loads(line)
            if data["format"] > FORMAT:
                raise ReplayError(f"{self.path} has format {data['format']}. Upgrade augury-nb to replay it.")
            if "forget" in data:
                return str(data["forget"])
            if not [from_data(event) for event in data["events"]]:
                raise ValueError
            place = {name: str(fact) for name, fact in dict(data.get("place") or {}).items()}
            return Entry(str(data["key"]), str(data["model"]), place, line)
        except (ValueError, LookupError, TypeError, RecursionError):
            raise ReplayError(
                f"{self.path}, line {number}: This is not a recorded run. "
                "Delete the line, or restore the file from version control."
            ) from None
