"""A recording on disk: JSON Lines, with a line for each run and for each turn of a session."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from augury_core.atomic import replacing
from augury_core.errors import ReplayError
from augury_core.events import Event
from augury_core.events.codec import from_data, to_json

FORMAT = 1


@dataclass(frozen=True)
class Entry:
    key: str
    """A digest of the inputs, without the model."""
    model: str
    line: str

    @classmethod
    def of(cls, key: str, model: str, about: str, events: list[Event]) -> "Entry":
        head = json.dumps({"format": FORMAT, "about": about[:80], "model": model, "key": key})
        return cls(key, model, f'{head[:-1]}, "events": [{",".join(map(to_json, events))}]}}')

    def events(self) -> list[Event]:
        return [from_data(data) for data in json.loads(self.line)["events"]]


class RecordingFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: dict[str, list[Entry]] = {}
        self._must_rewrite = False
        try:
            text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        except (OSError, UnicodeDecodeError) as error:
            raise ReplayError(f"Cannot read the recording {path} as UTF-8 text: {error}.") from None
        lines = text.split("\n")
        for number, line in enumerate(lines, 1):
            # A process that is killed while it appends leaves the start of a line, without its end.
            torn = number == len(lines) and re.match(r'\{"format": \d', line) and not line.endswith("}]}")
            if line.strip() and not torn:
                entry = self._parse(line.strip(), number)
                self.entries.setdefault(entry.key, []).append(entry)
        self._must_rewrite = bool(lines[-1])

    def _parse(self, line: str, number: int) -> Entry:
        try:
            data = json.loads(line)
            if data["format"] > FORMAT:
                raise ReplayError(f"{self.path} has format {data['format']}. Upgrade augury-nb to replay it.")
            entry = Entry(str(data["key"]), str(data["model"]), line)
            if not [from_data(event) for event in data["events"]]:
                raise ValueError
        except (ValueError, LookupError, TypeError, RecursionError):
            raise ReplayError(
                f"{self.path}, line {number}: This is not a recorded run. "
                "Delete the line, or restore the file from version control."
            ) from None
        return entry

    def drop(self, key: str, model: str | None) -> None:
        """Forget what ``key`` holds on ``model``, or on any. The file changes with the next ``add``."""
        before = self.entries.get(key, [])
        self.entries[key] = [entry for entry in before if model not in (None, entry.model)]
        self._must_rewrite |= len(self.entries[key]) < len(before)

    def add(self, *entries: Entry) -> None:
        for entry in entries:
            self.entries.setdefault(entry.key, []).append(entry)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if self._must_rewrite:
                entries = tuple(entry for listed in self.entries.values() for entry in listed)
            with replacing(self.path.resolve()) if self._must_rewrite else self.path.open("ab") as file:
                file.write("".join(f"{entry.line}\n" for entry in entries).encode())
            self._must_rewrite = False
        except OSError as error:
            self._must_rewrite = True
            raise ReplayError(f"Cannot write the recording {self.path}: {error.strerror}.") from None
