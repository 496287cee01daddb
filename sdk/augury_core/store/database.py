"""One session's events in SQLite."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from augury_core.errors import SessionLockedError, StoreError
from augury_core.events import Event, SessionStarted
from augury_core.events.codec import from_json, to_json
from augury_core.runtime.files import is_networked

FORMAT = 2
FILE = "events.db"
_PAGE = 1000


class DamagedError(StoreError):
    """The file is not a whole event log."""


class Database:
    """The storage of a session's log. Anyone may read; only the holder of the lock writes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._writer: sqlite3.Connection | None = None
        self._lock = FileLock(folder / "writer.lock", thread_local=False, mode=0o600)

    def create(self, events: Sequence[Event]) -> None:
        """Write a new file. It appears whole or not at all, so a crash leaves no empty session."""
        draft = self.folder / f"{FILE}.new"
        with self._explained():
            draft.touch(mode=0o600)
            with closing(sqlite3.connect(draft)) as connection:
                connection.execute(f"PRAGMA user_version = {FORMAT}")
                connection.execute("CREATE TABLE events (seq INTEGER PRIMARY KEY, kind TEXT, data TEXT)")
                _insert(connection, events)
                if not is_networked(self.folder):
                    connection.execute("PRAGMA journal_mode = WAL")
            draft.rename(self.folder / FILE)

    def claim(self) -> None:
        """Become the one writer."""
        with self._explained():
            # Long enough to outlast another process's look at whether the session is running.
            self._lock.acquire(timeout=0.1, poll_interval=0.01)
            try:
                self._writer = self._connect()
                if is_networked(self.folder):  # WAL needs shared memory, which two computers lack.
                    self._writer.execute("PRAGMA journal_mode = DELETE")
                else:
                    self._writer.execute("PRAGMA journal_mode = WAL")
                    # A commit then survives a killed process without waiting for the disk.
                    self._writer.execute("PRAGMA synchronous = NORMAL")
                if self._writer.execute("PRAGMA user_version").fetchone() != (FORMAT,):
                    # An older release would take the events that it does not know for damage.
                    self._writer.execute(f"PRAGMA user_version = {FORMAT}")
            except BaseException:
                self.release()
                raise

    def release(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer = None
        self._lock.release()

    def has_writer(self) -> bool:
        if self._lock.is_locked:
            return True
        if not Path(self._lock.lock_file).exists():
            return False
        try:
            with self._explained(), FileLock(self._lock.lock_file, timeout=0, mode=0o600):
                return False
        except SessionLockedError:
            return True

    def locked_error(self) -> SessionLockedError:
        name = self.folder.name
        return SessionLockedError(
            f"Session {name} is running elsewhere. Stop it there, or read it with Session.watch({name!r})."
        )

    def write(self, events: Sequence[Event]) -> None:
        if not events:
            return
        if self._writer is None:
            raise self.locked_error()
        with self._explained():
            _insert(self._writer, events)

    def read(self, after: int = 0) -> Iterator[Event]:
        """A page at a time, since without WAL a reader holds up the writer."""
        while True:
            page = self._select("WHERE seq > ? ORDER BY seq LIMIT ?", after, _PAGE)
            for event in page:
                if event.seq != (after := after + 1):
                    raise self.damaged_error(f"event {after} is missing")
                yield event
            if len(page) < _PAGE:
                return

    def first(self, clause: str) -> Event | None:
        return next(iter(self._select(f"{clause} LIMIT 1")), None)

    def start(self) -> SessionStarted:
        if isinstance(event := self.first("WHERE seq = 1"), SessionStarted):
            return event
        raise self.damaged_error("its first event is missing")

    def _select(self, clause: str, *parameters: object) -> list[Event]:
        with self._explained(), closing(self._connect()) as connection:
            rows = connection.execute(f"SELECT seq, kind, data FROM events {clause}", parameters)
            return [self._event(*row) for row in rows]

    def _event(self, seq: int, kind: str, data: str) -> Event:
        try:
            return from_json(kind, data)
        except (ValueError, TypeError):
            raise self.damaged_error(f"event {seq} is unreadable") from None

    def damaged_error(self, cause: str) -> DamagedError:
        return DamagedError(f"The store of session {self.folder.name} is damaged: {cause}.")

    def _connect(self) -> sqlite3.Connection:
        address = f"{(self.folder / FILE).as_uri()}?mode=rw"
        connection = sqlite3.connect(address, uri=True, check_same_thread=False)
        try:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise StoreError(
                    f"Session {self.folder.name} has format {version}, and this Augury reads up to "
                    f"format {FORMAT}. Upgrade augury-nb to open it."
                )
            if version < 1:
                raise self.damaged_error("it has no format version")
        except BaseException:
            connection.close()
            raise
        return connection

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise self.locked_error() from None
        except (sqlite3.OperationalError, OSError) as error:
            if str(error).startswith(("no such ", "Could not decode")):
                raise self.damaged_error("its table of events is unreadable") from None
            raise StoreError(
                f"Cannot use the store in {self.folder}: {error}. "
                "Check that the disk is not full and that the folder is yours, then resume the session."
            ) from None
        except sqlite3.DatabaseError as error:
            raise self.damaged_error(str(error)) from None


def _insert(connection: sqlite3.Connection, events: Sequence[Event]) -> None:
    rows = [(event.seq, type(event).__name__, to_json(event)) for event in events]
    with connection:
        connection.executemany("INSERT INTO events VALUES (?, ?, ?)", rows)
