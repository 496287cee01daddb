"""The folder of stored sessions. A folder without an ``events.db`` is not ours, and is never touched."""

import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from augury_core.errors import NotFoundError, StoreError, ValidationError
from augury_core.events import Event, Reason, TurnEnded, TurnStarted
from augury_core.runtime.files import home, private_folder
from augury_core.store.database import FILE, DamagedError, Database

Directory = str | os.PathLike[str] | None
_QUARANTINE = "quarantine"


@dataclass(frozen=True)
class StoredSession:
    id: str
    task: str
    source: str
    """The team file, if there was one."""
    started: float
    updated: float
    events: int
    reason: Reason | None
    """Why its last turn ended. ``None`` if that turn still runs, or its process was killed."""
    running: bool

    @property
    def state(self) -> str:
        unended = "interrupted" if self.events > 1 else "new"
        return "running" if self.running else str(self.reason or unended)


def new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid4().hex[:6]}"


def check_id(session_id: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", session_id) or session_id.lower() == _QUARANTINE:
        raise ValidationError(
            f"{session_id!r} cannot be a session id. Use up to 100 letters, digits, dots, dashes and "
            f"underscores, starting with a letter or digit. {_QUARANTINE!r} is reserved."
        )
    return session_id


def _root(directory: Directory) -> Path:
    return Path(directory).expanduser().absolute() if directory else home() / "sessions"


def is_taken(session_id: str, directory: Directory = None) -> bool:
    return (_root(directory) / check_id(session_id)).exists()


def create(session_id: str, events: Sequence[Event], directory: Directory = None) -> Database:
    folder = _root(directory) / check_id(session_id)
    try:
        private_folder(folder.parent)
        folder.mkdir(mode=0o700)
    except OSError as error:
        if folder.exists():
            raise ValidationError(
                f"The session id {session_id!r} is taken. Go on with Session.open({session_id!r}), "
                "or choose another id."
            ) from None
        raise StoreError(
            f"Cannot make {folder}: {error.strerror}. Free some space, or point AUGURY_HOME elsewhere."
        ) from None
    database = Database(folder)
    try:
        database.create(events)
    except StoreError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return database


def find(session_id: str, directory: Directory = None) -> Database:
    folder = _root(directory) / check_id(session_id)
    if not (folder / FILE).is_file():
        raise NotFoundError(
            f"There is no session {session_id!r} in {folder.parent}. `augury sessions list` shows the ids."
        )
    return Database(folder)


@contextmanager
def quarantining(database: Database) -> Iterator[None]:
    """Moves the store aside if it turns out to be damaged."""
    try:
        yield
    except DamagedError as error:
        if database.has_writer():
            raise
        place = private_folder(database.folder.parent / _QUARANTINE) / f"{database.folder.name}.{new_id()}"
        database.folder.rename(place)
        raise StoreError(f"{error} It was moved to {place}, and nothing was deleted.") from None


def read_events(session_id: str, directory: Directory = None) -> list[Event]:
    database = find(session_id, directory)
    with quarantining(database):
        return list(database.read())


def stored_sessions(directory: Directory = None) -> list[StoredSession]:
    """Newest first. One that cannot be read is listed with the cause in place of its task."""
    found = [_describe(Database(path.parent)) for path in _root(directory).glob(f"*/{FILE}")]
    return sorted(found, key=lambda session: session.updated, reverse=True)


def _describe(database: Database) -> StoredSession:
    try:
        first = database.start()
        last = database.first("ORDER BY seq DESC") or first
        opening = database.first("WHERE kind = 'TurnStarted' ORDER BY seq")
        ending = database.first("WHERE kind IN ('TurnStarted', 'TurnEnded') ORDER BY seq DESC")
        return StoredSession(
            id=database.folder.name,
            task=opening.task if isinstance(opening, TurnStarted) else "",
            source=first.source,
            started=first.time,
            updated=last.time,
            events=last.seq,
            reason=ending.reason if isinstance(ending, TurnEnded) else None,
            running=database.has_writer(),
        )
    except StoreError as error:
        changed = database.folder.stat().st_mtime
        return StoredSession(database.folder.name, str(error), "", changed, changed, 0, Reason.ERROR, False)


def remove_session(session_id: str, directory: Directory = None) -> None:
    database = find(session_id, directory)
    if database.has_writer():
        raise database.locked_error()
    try:
        shutil.rmtree(database.folder)
    except OSError as error:
        raise StoreError(f"Cannot remove {database.folder}: {error}.") from None


def quarantined(directory: Directory = None) -> list[Path]:
    return sorted(path.parent for path in (_root(directory) / _QUARANTINE).glob(f"*/{FILE}"))
