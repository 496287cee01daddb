"""A team at work: what a person can do to it and ask of it."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Generator, Mapping
from dataclasses import replace
from functools import cached_property
from html import escape
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol

from typing_extensions import TypeVar

from augury_core import secrets
from augury_core.approval.requests import OnRequest, Request, StandingApproval
from augury_core.errors import ValidationError
from augury_core.events import Event, MailSent, MessageSent, Phase, Reason
from augury_core.models.backend import Backend, ModelFunction
from augury_core.runtime import frontend, loop
from augury_core.runtime.limits import as_dict
from augury_core.runtime.plugins import registered
from augury_core.snapshots.report import Diff, UndoResult
from augury_core.step.sent import SentRequest, sent_request
from augury_core.store.recordings import RECORDER
from augury_core.store.sessions import Directory, new_id
from augury_core.store.subscription import Subscription
from augury_core.team.answers import AnswerType
from augury_core.team.engine.agents import Functions, SessionSetup, connect, function_tools
from augury_core.team.engine.runner import SessionRunner
from augury_core.team.engine.store import SessionStore
from augury_core.team.file.load import TeamFile
from augury_core.team.rules import gates, posting
from augury_core.team.snapshot import Result, Snapshot, overview, snapshot_of
from augury_core.transcript import tables
from augury_core.transcript.notices import NoticePrinter

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

T = TypeVar("T", default=Any)
_GRACE_SECONDS = 0.5
"""How long ``wait`` lets subscribers catch up after the end."""


class Surface(Protocol):
    """What an entry point of ``augury.surfaces`` returns, when it is called with a session."""

    @property
    def listening(self) -> bool:
        """Whether a person can start a new turn from there."""

    def close(self) -> None: ...


class Session(Generic[T]):
    """A team at work. In a notebook it shows as a live widget. Every method is safe from any thread.

    >>> session = team.start("Find the leak", return_type=Report)
    >>> report = session.wait().value
    """

    def __init__(self, store: SessionStore, setup: SessionSetup) -> None:
        self.id, self.config, self.log = store.start.id, store.state.config, store.log
        self.type_name = setup.answer.asked.name or store.start.return_type
        """Its ``return_type`` as text. Empty without one."""
        self.notices = NoticePrinter()
        self._store, self._state, self._setup = store, store.state, setup
        self._runner = SessionRunner(store, setup, self._connect_surfaces)
        self._surfaces: dict[str, Surface] = {}
        self._subscriptions: list[Subscription] = []
        self._closed = threading.Event()
        self.log.follow(self.notices, reads_text=False)

    @classmethod
    def open(
        cls,
        session_id: str,
        *,
        return_type: Any = None,
        functions: Functions | None = None,
        models: Mapping[str, Backend | ModelFunction] | None = None,
        on_request: OnRequest | None = None,
        background: bool = False,
        directory: Directory = None,
    ) -> "Session[Any]":
        """A stored session, idle. ``send()`` or ``resume()`` goes on with it.

        Code is not stored, so give it again: ``return_type`` and ``functions`` as to ``Team.start``, and in
        ``models``, by agent id, each model that was a function or a ``Backend``.

        >>> again = Session.open(session.id, functions=[query])
        """
        store = SessionStore.open(session_id, directory, as_dict("models", models), to_write=True)
        answer = AnswerType.of(return_type, store.start.result_schema)
        tools = function_tools(store.state.config, functions)
        return cls(store, SessionSetup(answer, tools, on_request, background))

    @classmethod
    def watch(
        cls, session_id: str, directory: Directory = None, *, return_type: Any = None
    ) -> "Session[Any]":
        """A stored session to read, which follows what another process adds to it.

        >>> with Session.watch(session.id) as watched:
        ...     result = watched.wait()
        """
        store = SessionStore.open(session_id, directory, {}, to_write=False)
        setup = SessionSetup(AnswerType.of(return_type), function_tools(store.state.config, None))
        session = cls(store, setup)
        store.keep_up(session._closed)
        return session

    def fork(self, at: int | None = None, *, session_id: str | None = None) -> "Session[T]":
        """A new, idle session with the events up to the ``seq`` given. This one is left as it is.

        >>> other = session.fork(at=session.messages()[0].seq)
        """
        store = self._store.fork(self.log.published if at is None else int(at), session_id or new_id())
        return Session(store, replace(self._setup, backends=None, shared=None))

    def send(self, text: str) -> None:
        """Write to everyone, or with ``@id`` to some. After the end, this starts a new turn.

        >>> session.send("@critic check the units")
        >>> result = session.wait()
        """
        if problem := posting.content_problem(text):
            raise ValidationError(problem)
        if not self._runner.recorder.already_sent(text):
            self._runner.steer(("send", text), posting.human_message(self._state, text))

    def resume(self) -> None:
        """Go on from where the last turn ended, with fresh budgets. Agents that failed get another try.

        >>> session.resume()
        """
        self._runner.steer(("resume", ""), posting.human_resumes(self._state), gates.may_resume)

    def stop(self) -> None:
        """End the turn now, and cancel the steps in flight. ``resume()`` goes on.

        >>> session.stop()
        """
        with self.log.lock:
            if self._runner.live_turn and self._state.turn:
                reason = Reason.COMPLETED if self._state.phase is Phase.COMPLETED else Reason.STOPPED
                self._store.record([gates.end(self._state, reason)])
                self.log.commit()

    def wait(self, timeout: float | None = None) -> Result[T]:
        """Block until the turn ends. A time-out or an interrupt ends the wait, and the session runs on.

        >>> answer = session.wait(timeout=60).value
        """
        return loop.block(self._wait(timeout), self._runner.paused_loop)

    def __await__(self) -> Generator[Any, None, Result[T]]:
        with frontend.current().waiting():
            return (yield from self._wait(None).__await__())

    def close(self) -> None:
        """Stop, and end the agents' processes and the chat connections. The session can still be read.

        >>> session.close()
        """
        loop.block(self.aclose(), self._runner.paused_loop)

    async def aclose(self) -> None:
        """``close``, for async code.

        >>> import asyncio
        >>> asyncio.run(session.aclose())  # In a notebook: await session.aclose()
        """
        self.stop()
        self._closed.set()
        await self._runner.idle()
        surfaces, self._surfaces = self._surfaces, {}
        closers = [*(surface.close for surface in surfaces.values()), self._runner.close]
        await asyncio.to_thread(lambda: [close() for close in closers])

    def __enter__(self) -> "Session[T]":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> "Session[T]":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def subscribe(
        self, callback: Callable[[Event], object], *, after: int | None = None
    ) -> Callable[[], None]:
        """Call ``callback`` with each later event, or with all above the ``seq`` ``after``.

        It runs on a thread of its own, so it may be slow. Returns a function that unsubscribes.

        >>> events = []
        >>> unsubscribe = session.subscribe(events.append, after=0)
        """
        subscription = Subscription(self.log, callback, after)
        self._subscriptions = [*(s for s in self._subscriptions if not s.cancelled), subscription]
        return subscription.cancel

    def attend(self) -> Callable[[], None]:
        """Declare that a human is here to answer requests. Returns a function that takes it back.

        >>> leave = session.attend()
        >>> leave()
        """
        return self._runner.human.attend()

    @property
    def phase(self) -> Phase | None:
        """``P1_EXPLORE`` to ``COMPLETED``; ``None`` in a free-form session.

        >>> done = session.phase == "COMPLETED"
        """
        with self.log.lock:
            return self._state.phase

    @property
    def pending(self) -> list[Request]:
        """The requests that wait for the human, oldest first.

        >>> for request in session.pending:
        ...     was_first = request.deny()
        """
        with self.log.lock:
            self._runner.acknowledge()
            return list(self._runner.requests.open.values())

    @property
    def standing_approvals(self) -> list[StandingApproval]:
        """The calls that ``approve(remember=True)`` has allowed for the rest of the session.

        >>> for approval in session.standing_approvals:
        ...     approval.revoke()
        """
        return self._runner.requests.standing

    @property
    def result(self) -> Result[T] | None:
        """How the last turn ended. ``None`` while one runs, and before the first.

        >>> answer = session.result and session.result.value
        """
        return self._runner.result

    @property
    def listening(self) -> bool:
        """Whether a surface, such as an inbound chat bot, can start a new turn. Asking connects them.

        >>> session.listening
        False
        """
        if not self._store.read_only:
            self._connect_surfaces()
        return any(surface.listening for surface in self._surfaces.values())

    @cached_property
    def overview(self) -> list[str]:
        """The root, what runs unasked, and who is benched, a line each.

        >>> root, *reach = session.overview
        """
        return overview(self.config, Path(self._store.start.folder), self._setup.functions)

    def snapshot(self) -> Snapshot:
        """The phase, votes, agents, threads, requests and usage at this moment.

        >>> [agent.id for agent in session.snapshot().agents]
        ['analyst', 'critic']
        """
        with self.log.lock:
            running, read_only = self._runner.running, self._store.read_only
            return snapshot_of(self._state, self._models, self.pending, running, read_only)

    def messages(
        self, thread: str | None = None, *, before: int | None = None, limit: int = 50, search: str = ""
    ) -> list[MessageSent]:
        """The newest ``limit`` messages that match and whose ``seq`` is under ``before``, oldest first.

        >>> drafts = session.messages("submission", search="FINAL")
        """
        wanted = search.casefold()
        with self.log.lock:
            self._runner.acknowledge()
            said = self._state.messages if thread is None else self._state.by_thread.get(thread, [])
            found = (
                message
                for message in reversed(said)
                if before is None or message.seq < before
                if not wanted or wanted in message.content.casefold() or wanted == message.author.casefold()
            )
            return list(islice(found, max(0, limit)))[::-1]

    def transcript(self) -> "DataFrame":
        """A row for each message: seq, time, phase, thread, author, mentions, signal and content.

        >>> by_author = session.transcript().author.value_counts()
        """
        with self.log.lock:  # The state has all that was said, and reading a long log takes seconds.
            said = [*self.messages(limit=self.log.seq), *self._state.replies]
        return tables.transcript(sorted(said, key=lambda event: event.seq))

    def events(self) -> "DataFrame":
        """A row for each event in the log.

        >>> frame = session.events()
        """
        return tables.events(self.log.read())

    def tool_calls(self) -> "DataFrame":
        """A row for each tool call, with its arguments, status and result.

        >>> calls = session.tool_calls()
        """
        return tables.tool_calls(self.log.read())

    def usage(self) -> "DataFrame":
        """A row for each model call, with its agent, phase, seconds, tokens and cost in US dollars.

        >>> seconds = session.usage().groupby("agent").seconds.sum()
        """
        return tables.usage(self.log.read())

    def request(self, step: int) -> SentRequest:
        """What the call ``step`` of ``usage()`` was sent: system prompt, params, tools, schema and messages.

        >>> system = session.request(session.usage().step[0]).system
        """
        return sent_request(self.log.read(), step)

    def changes(self) -> "DataFrame":
        """A row for each file that the agents added, changed or removed, with who did it, at which step.

        >>> paths = session.changes().path
        """
        return self.diff().frame()

    def diff(self) -> Diff:
        """The agents' changes, line by line. A notebook draws them.

        >>> print(session.diff())
        """
        return self._store.files.diff()

    def undo(self, to: int | None = None) -> UndoResult:
        """Put the files back as they were before the agents began, or before the step ``to``.

        A file that you have changed since is left alone, and named in ``conflicts``.

        >>> undone = session.undo()
        >>> redone = session.undo(to=undone.step)
        """

        def tell(text: str) -> None:
            members = self._state.members.values()
            self._store.record([MailSent(agent=member.id, text=text) for member in members if member.steps])

        self._store.refuse_if_watching()
        return self._store.files.undo(to, self._store.as_writer(), tell)

    def plot(self) -> "Figure":
        """A lane for each agent over time, with phases, messages and waits for the human.

        >>> figure = session.plot()
        """
        from augury_core.transcript.plot import plot

        return plot(self.log.read())

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the session to a ``.csv``, ``.jsonl`` or ``.html`` file.

        >>> session.export("session.html")
        """
        from augury_core.transcript.export import export

        export(self.log.read(), path)

    def __repr__(self) -> str:
        now = self.snapshot()
        stage = now.reason or ("waiting for you" if now.pending else "running" if now.running else "idle")
        return f"<Session {now.task[:40]!r}: {', '.join(filter(None, [stage, now.label]))}>"

    def _ipython_display_(self) -> None:
        frontend.current().show(self)

    def _repr_html_(self) -> str:
        """For a notebook that is not IPython's, such as marimo."""
        from augury_core.transcript.export import page

        source = escape("".join(page(list(self.log.read()))))
        return f'<iframe sandbox srcdoc="{source}" style="width:100%;height:480px;border:0"></iframe>'

    def _connect_surfaces(self) -> None:
        """Each once. An entry that is named for a key of the team file counts only if that key is set."""
        with self.log.lock:
            for name, entry in registered("surfaces").items():
                if entry.value not in self._surfaces and getattr(self.config, name, True):
                    self._surfaces[entry.value] = entry.load()(self)

    @cached_property
    def _models(self) -> dict[str, str]:
        return {agent.id: agent.model_name for agent in self.config.agents}

    async def _wait(self, timeout: float | None) -> Result[T]:
        if self._runner.live_turn:
            frontend.current().attend(self)
        ending = asyncio.ensure_future(self._runner.end_of_turn())
        try:
            await asyncio.wait([ending], timeout=timeout if self._runner.running else None)
            if not ending.done():
                raise TimeoutError(f"The session is still running after {timeout:g} seconds.")
        finally:
            ending.cancel()
        result, patience = ending.result(), time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < patience and not all(s.caught_up for s in self._subscriptions):
            await asyncio.sleep(0.002)
        return result


def new_session(file: TeamFile, setup: SessionSetup, session_id: str | None, demo: bool) -> Session[Any]:
    secrets.remember_environment()
    # A replay needs no key, so a missing one shows only when a turn is not in the recording.
    if RECORDER.mode not in ("on", "only"):
        setup = replace(setup, backends=connect(file.config, Path.cwd()))
    return Session(SessionStore.create(file, session_id, setup.answer, demo), setup)
