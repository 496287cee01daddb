"""A session's log: made, opened or forked, with its state and the right to write to it."""

import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from typing_extensions import Self

from augury_core.approval.requests import Grants
from augury_core.errors import SessionLockedError, StoreError, ValidationError
from augury_core.events import Event, Notice, Reason, SessionStarted
from augury_core.events.codec import masked
from augury_core.snapshots.history import FileHistory
from augury_core.store import sessions
from augury_core.store.database import Database
from augury_core.store.log import EventLog, Memory, Storage
from augury_core.team.answers import AnswerType
from augury_core.team.file.config import TeamConfig
from augury_core.team.file.load import TeamFile, from_mapping
from augury_core.team.rules import gates, recovery
from augury_core.team.rules.state import State

_RENAMED = "whose id came from a variable. Set that variable as it was then, and open the session again."
_WRITER_GONE = "The process that ran this session ended in mid-turn. Go on with Session.open."


class SessionStore:
    """A log, its state and its lock.

    The file is locked only while a turn runs, so an idle session can go on in any process.
    """

    def __init__(
        self, start: SessionStarted, config: TeamConfig, storage: Storage, read_only: bool = False
    ) -> None:
        self.start = start
        self.database = storage if isinstance(storage, Database) else None
        self.state = State(config)
        self.log = EventLog(storage, on_failure=self.halt)
        self.log.fold(self.state.apply)
        self.grants = Grants()
        self.log.fold(self.grants.apply)
        self.files = FileHistory(self.log, self.database.folder if self.database else None)
        self.read_only = read_only
        self._claimed = False
        self.log.catch_up()

    @classmethod
    def create(cls, file: TeamFile, session_id: str | None, answer: AnswerType, demo: bool) -> Self:
        config, checkpoint = file.config, file.config.session.checkpoint
        stored = checkpoint.enabled and (not demo or "enabled" in checkpoint.model_fields_set)
        if session_id is None:
            session_id = config.session.id or sessions.new_id()
            if stored and sessions.is_taken(session_id, checkpoint.directory):
                session_id = f"{session_id[:70]}-{sessions.new_id()}"
        start = SessionStarted(
            seq=1,
            time=time.time(),
            id=sessions.check_id(session_id),
            team=file.raw,
            folder=str(Path.cwd()),
            source=file.source,
            demo=demo,
            result_schema=answer.schema,
            return_type=answer.asked.name,
        )
        start = masked(start)
        storage = sessions.create(start.id, [start], checkpoint.directory) if stored else Memory([start])
        return cls(start, config, storage)

    @classmethod
    def open(
        cls, session_id: str, directory: sessions.Directory, models: Mapping[str, object], *, to_write: bool
    ) -> Self:
        database = sessions.find(session_id, directory)
        if to_write and database.has_writer():
            raise database.locked_error()
        with sessions.quarantining(database):
            start = database.start()
            config = from_mapping(start.team, lenient=True).config.with_models(models)
            try:
                store = cls(replace(start, id=session_id), config, database, read_only=not to_write)
            except LookupError as error:
                if any("${" in str(agent["id"]) for agent in start.team["agents"]):
                    raise ValidationError(f"Session {session_id} has an agent {error}, {_RENAMED}") from None
                raise database.damaged_error(f"an event refers to what never happened ({error})") from None
        if to_write and not config.session.checkpoint.approvals_persist and store.state.requests:
            store._mend()
        return store

    def fork(self, at: int, session_id: str) -> "SessionStore":
        start, *rest = recovery.forked_events(self.log.read(), at, sessions.check_id(session_id))
        assert isinstance(start, SessionStarted)
        events, database = [start, *rest], self.database
        storage = sessions.create(start.id, events, database.folder.parent) if database else Memory(events)
        store = SessionStore(start, self.state.config, storage)
        store.files.repository.copy_from(self.files.repository)
        store._mend()
        return store

    def _mend(self) -> None:
        keep_approvals = self.state.config.session.checkpoint.approvals_persist
        with self.as_writer():
            if self.start.forked_from:
                self.record(recovery.disown_approvals(self.state))
            self.record(recovery.recover(self.state, keep_approvals=keep_approvals))

    @contextmanager
    def as_writer(self) -> Iterator[None]:
        """For what is logged whether or not a turn runs. Hold the log's lock."""
        in_turn = self._claimed
        self.claim()
        try:
            yield
        finally:
            self.log.commit()
            if not in_turn:
                self.release()

    def has_writer(self) -> bool:
        return self.database is not None and self.database.has_writer()

    def refuse_if_watching(self) -> None:
        if self.read_only:
            advice = f"Steer it with Session.open({self.start.id!r})"
            raise SessionLockedError(f"This only watches the session. {advice}.")

    def claim(self) -> None:
        """Become the writer, and take in what another one wrote meanwhile."""
        self.refuse_if_watching()
        if self.database and not self._claimed:
            self.database.claim()
            try:
                self.log.catch_up()
            except BaseException:
                self.database.release()
                raise
        self._claimed = True

    def release(self) -> None:
        """Call it only when all is committed."""
        if self.database and self._claimed:
            self.database.release()
        self._claimed = False

    def commit(self) -> None:
        """Commit now, or halt the turn and raise ``StoreError``."""
        try:
            self.log.commit()
        except StoreError as error:
            self.halt(error)
            raise

    def halt(self, error: StoreError) -> None:
        """The disk takes no more. Nothing unsaved may be acted on, so the turn ends here, and says so."""
        with self.log.lock:
            ended = self.state.ended
            if ended is None or ended.detail != str(error):
                self.log.publish(self.log.append(gates.end(self.state, Reason.ERROR, str(error))))

    def record(self, events: Iterable[Event]) -> str:
        """Append a rule's events, each before the next is asked for. An agent's call returns its result."""
        rule = iter(events)
        with self.log.lock:
            try:
                while True:
                    self.log.append(next(rule))
            except StopIteration as stop:
                return stop.value or ""

    def keep_up(self, stop: threading.Event) -> None:
        """Follow what another process writes, until ``stop`` is set or no one holds the store."""
        reference = weakref.ref(self)

        def poll(was_running: bool) -> None:
            with suppress(StoreError):  # The session was removed. What was read of it stays.
                while not stop.wait(0.2) and (watched := reference()):
                    running = watched.has_writer() if watched.state.turn else True
                    with watched.log.lock:
                        watched.log.catch_up()
                        if was_running and not running and watched.state.turn:
                            watched.log.publish(Notice(text=_WRITER_GONE, time=time.time(), warning=True))
                    was_running = running
                    del watched

        threading.Thread(target=poll, args=[self.has_writer()], name="augury-watch", daemon=True).start()
