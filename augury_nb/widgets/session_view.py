"""The live view of a team's session: the frame around its feed, its sidebar, and where it stands."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from IPython.core.getipython import get_ipython

from augury_core import events as ev
from augury_core.errors import AugmentError
from augury_core.events import Phase, Reason
from augury_core.runtime.text import count
from augury_core.secrets import mask
from augury_core.store.log import Memory
from augury_core.team.session import Session
from augury_core.team.snapshot import LABELLED, MARKS, AgentStatus, Result, Snapshot
from augury_core.transcript.items import Ask, Item, Message, Step
from augury_core.transcript.labels import outcome
from augury_core.transcript.safe_html import escaped
from augury_nb.kernel import shell
from augury_nb.kernel.tools import NOT_RUN
from augury_nb.widgets import markup
from augury_nb.widgets.composer import Composer
from augury_nb.widgets.feed import Feed, SessionEntries, reason_label
from augury_nb.widgets.live_view import LiveView
from augury_nb.widgets.request_card import MAX_CARDS, RequestCards, request_html
from augury_nb.widgets.value import value_html
from augury_nb.widgets.widget_factory import WidgetFactory, set_class, set_visible

_WORTH_SAVING = (
    ev.TurnStarted,
    ev.TurnEnded,
    ev.PhaseChanged,
    ev.RequestOpened,
    ev.RequestSettled,
    ev.Undone,
)
_SAVED_ENTRIES = 200
_SAVED_CHARS = 200_000
_STATES = ("working", "parked", "benched", "failed")
_TONES = {Reason.COMPLETED: "good", Reason.ERROR: "bad", Reason.IDLE: "", Reason.STOPPED: ""}
_WHY = {Reason.IDLE: "The agents have nothing left to do. A message wakes them."}
_NOT_SAVED = "Since the page was reloaded, the saved copy of this view is behind. Display the session again."


class SessionView(LiveView):
    """Holds no state of the session's, only what the person is looking at. So two views stay in step."""

    stays_live = True
    sheets = ("run", "session")  # The first has the style of a typed value.

    def __init__(self, session: Session[Any]) -> None:
        super().__init__(session)
        self._session = session
        self._entries = SessionEntries(tuple(agent.id for agent in session.config.agents))
        self._events: deque[ev.Event] = deque()
        self._result_at = -1
        self._diff: str | None = ""
        """The changes as HTML, or ``None`` once they are out of date."""
        self._changed_files = ""
        ways = {session.config.tools_for(agent).confinement for agent in session.config.agents} - {"none"}
        self._confinement = " / ".join(sorted(ways))
        self._saved_copy_is_behind = self._shows_steps = self._attended = False

    def show(self) -> None:
        log = self._session.log
        for view in tuple(LiveView.opened):
            if isinstance(view, SessionView) and self._replaces(view._session):
                view.finish()
        with log.lock:
            self._events.extend(log.read())
            self.on_close.append(log.follow(self._note))
        if self.live:
            self._session.notices.muted = True
            self.on_close.append(self._hand_back_notices)
        if shell.has_human():
            self._attend()
        super().show()

    def _replaces(self, other: Session[Any]) -> bool:
        """Whether this session is ``other``, opened anew. The buttons of that one would act on its past."""
        if other is self._session or other.id != self._session.id:
            return False
        before = other.snapshot()
        return not (before.running or before.read_only or self._session.snapshot().read_only)

    def _attend(self) -> None:
        self._attended = True
        self.on_close.append(self._session.attend())

    def _seen(self, on_screen: bool) -> None:
        super()._seen(on_screen)
        if not (self._attended or self.closed):  # Under Voilà, the person comes after the last cell.
            self._attend()

    def build(self) -> Sequence[Any]:
        factory, session = self.factory, self._session
        self._title, self._phases = factory.html("aug-grow"), factory.html("aug-grow")
        self._stop = factory.button("Stop", session.stop, tooltip="Stop the agents")
        self._resume = factory.button("Resume", session.resume, tooltip="Go on from here")
        self._steps = factory.button(
            "Show steps", self._switch_steps, tooltip="Each model call, with its cost and what it was sent"
        )
        self._search = factory.search("Search", self.changed, "aug-search")
        self._overview, self._progress, self._result = factory.html(), factory.html(), factory.html()
        self._changes = factory.html()
        self._composer = Composer(factory, self._send)
        self._sidebar = Sidebar(factory, self.changed, self._composer.mention)
        self._feed = Feed(factory, self._entries, self.changed)
        self._cards = RequestCards(self, self._entries.colour)
        self._not_saved = factory.html(value=f'<div class="aug-overview">{_NOT_SAVED}</div>')
        frame = factory.box(
            "aug-session aug-column",
            factory.box("aug-top aug-actions", self._title, self._stop, self._resume),
            factory.box("aug-top aug-actions", self._phases, self._steps, self._search),
            self._overview,
            factory.box("aug-body", self._sidebar.widget, self._feed.widget),
            self._progress,
            self._result,
            self._changes,
            self._cards.widget,
            self._composer.widget,
            self._not_saved,
        )
        return [frame]

    def draw(self) -> None:
        snapshot = self._drawn = self._catch_up()
        writable = not snapshot.read_only
        self._sidebar.draw(snapshot, self._entries.heard)
        self._feed.draw(self._sidebar.thread, self._search.value, self._shows_steps)
        self._steps.description = "Hide steps" if self._shows_steps else "Show steps"
        self._cards.draw(snapshot.pending, self._session.standing_approvals, enabled=writable)
        self._title.value = _title_html(snapshot, _status(snapshot))
        self._phases.value = _phases_html(snapshot)
        self._overview.value = _overview_html(self._session.overview, self._confinement)
        self._progress.value = markup.note(self._entries.progress) if self._entries.progress else ""
        if snapshot.seq != self._result_at:
            self._result_at, self._result.value = snapshot.seq, self._ending_html(snapshot, last_words=False)
        self._changes.value = self._changes_html(snapshot)
        unfinished = snapshot.reason not in ev.FINISHED
        set_visible(self._stop, writable and snapshot.running)
        failed = snapshot.phase is not Phase.COMPLETED and any(a.state == "failed" for a in snapshot.agents)
        set_visible(self._resume, writable and (failed or (unfinished and not snapshot.running)))
        set_class(self._resume, "aug-primary", failed)  # The card that says to resume is far from it.
        set_visible(self._composer.widget, writable)
        set_visible(self._not_saved, self._saved_copy_is_behind)

    def progress(self) -> str:
        now, download = self._drawn, self._entries.progress
        if not now.running or now.pending:
            return ""
        facts = filter(None, [now.phase and now.phase.label, _spent(now)])
        return download.text if download else f"The team is at work: {' · '.join(facts)}"

    def html(self) -> str:
        snapshot = self._catch_up()
        phases = _phases_html(snapshot) if snapshot.phases else ""
        cards = "".join(request_html(request.opened) for request in snapshot.pending[:MAX_CARDS])
        status = ("unfinished when saved", "") if snapshot.running else _status(snapshot)
        return (
            f'<div class="aug-session"><div class="aug-top">{_title_html(snapshot, status)}{phases}</div>'
            f'<div class="aug-overview">{self._way_back_html()}</div>'
            f"{self._ending_html(snapshot, last_words=True)}{self._changes_html(snapshot)}"
            f"{cards}{self._transcript_html()}</div>"
        )

    def _way_back_html(self) -> str:
        name, folder = self._session.id, self._session.config.session.checkpoint.directory
        saved = f"A saved copy of session {escaped(name)}"
        if isinstance(self._session.log.storage, Memory):
            return f"{saved}, which is not stored, and so ends with its kernel."
        kind = self._session.type_name
        line = f"%augury resume {name} -o {self._variable()}{kind and f' -t {kind}'}"
        if folder:
            line = f"Session.open({name!r}, directory=...{kind and f', return_type={kind}'})"
        return f"{saved}. To go on, run <code>{escaped(line)}</code>, and give it any functions again."

    def _variable(self) -> str:
        """The session's name in the notebook, by which later cells know it."""
        variables = list(getattr(get_ipython(), "user_ns", {}).items())
        return next((name for name, v in variables if v is self._session and name[0] != "_"), "session")

    def text(self) -> str:
        snapshot = self._catch_up()
        facts = (snapshot.label, _status(snapshot)[0], _spent(snapshot))
        lines = [f"Session {self._session.id}: {markup.line(snapshot.task)}", " · ".join(filter(None, facts))]
        if shell.kernel() is None:
            lines += self._session.overview
        else:
            entries = [*self._entries.items[-_SAVED_ENTRIES:], *self._entries.fold.open_asks.values()]
            lines.append(markup.clipped("".join(map(_as_text, entries)), _SAVED_CHARS) + "\n")
            lines += filter(None, [self._changed_files])
        lines += [NOT_RUN] * self._entries.replayed_python
        if snapshot.reason is not None and (result := self._session.result):
            what = "Result" if result.has_value else "Last word"
            lines += filter(None, (result.detail, result.text and f"{what}: {mask(result.text)}"))
            lines += (f"⚠ {doubt}" for doubt in _doubts(result))
        return "\n".join(lines)

    def label(self) -> str:
        return "<Session view>"

    def _note(self, event: ev.Event) -> None:
        self._events.append(event)
        self._saved_copy_is_behind |= self.reloaded and isinstance(event, _WORTH_SAVING)
        self.changed()
        if isinstance(event, _WORTH_SAVING):
            self.save(when_quiet=not isinstance(event, ev.TurnEnded) or event.reason is Reason.IDLE)

    def _hand_back_notices(self) -> None:
        self._session.notices.muted = any(view.subject is self._session for view in tuple(LiveView.opened))

    def _catch_up(self) -> Snapshot:
        events = [self._events.popleft() for _ in range(len(self._events))]
        if any(isinstance(event, ev.SnapshotTaken) for event in events):
            self._diff = None
        self._entries.extend(events)
        return self._session.snapshot()

    def _ending_html(self, snapshot: Snapshot, *, last_words: bool) -> str:
        # In a live view, the card of a request that found no human says all, and one is here now.
        is_on_card = snapshot.reason is Reason.NEEDS_HUMAN and snapshot.pending and not last_words
        result = None if snapshot.reason is None or is_on_card else self._session.result
        prose = not self._entries.fold.is_typed
        not_run = markup.notice(NOT_RUN, warning=True) * self._entries.replayed_python
        return _result_html(result, last_words=last_words, prose=prose) + not_run if result else ""

    def _changes_html(self, snapshot: Snapshot) -> str:
        """One line, which is open while a gate waits for the person."""
        if self._diff is None:
            try:
                diff = self._session.diff()
                summary = f"<b>{diff.summary}</b> {markup.muted(diff.warning)}"
                self._diff = markup.folded(summary, diff.html()) if diff.changes or diff.warning else ""
                self._changed_files = self._diff and repr(diff)
            except AugmentError as error:
                self._diff = markup.muted(error)
        at_gate = any(request.kind == "gate" for request in snapshot.pending)
        html = self._diff.replace("<details", "<details open", at_gate)
        return html and f'<div class="aug-files">{html}</div>'

    def _transcript_html(self) -> str:
        entries = [item for item in self._entries.items if not isinstance(item, Step)]
        kept, size = deque[str](), 0
        for entry in reversed(entries[-_SAVED_ENTRIES:]):
            if (size := size + len(html := self._entries.html(entry))) > _SAVED_CHARS:
                break
            kept.appendleft(html)
        part = f"the last {len(kept):,} of {len(entries):,} entries; session.transcript() has every message"
        heading = f"Transcript {markup.muted(part)}" if len(kept) < len(entries) else "Transcript"
        body = f'<div class="aug-entries">{"".join(kept)}</div>'
        return f'<div class="aug-transcript">{markup.folded(heading, body)}</div>' if entries else ""

    def _switch_steps(self) -> None:
        self._shows_steps = not self._shows_steps
        self.changed()

    def _send(self, text: str) -> None:
        self._session.send(text)
        self._search.value = ""  # The person should see where the message went.
        if self._sidebar.thread != "human":
            self._sidebar.thread = None


class _Row:
    def __init__(
        self, factory: WidgetFactory, label: str, action: Callable[[], object], classes: str = ""
    ) -> None:
        self.button = factory.button(label, action, "aug-grow", tooltip=label)
        self.note = factory.html()
        self.widget = factory.box(f"aug-row {classes}", self.button, self.note)


class Sidebar:
    def __init__(
        self, factory: WidgetFactory, changed: Callable[[], object], mention: Callable[[str], object]
    ) -> None:
        self.thread: str | None = None
        """The thread that is open, or ``None`` for all."""
        self._factory, self._changed, self._mention = factory, changed, mention
        self._counts: dict[str, int] = {}
        self._read: dict[str, int] = {}
        self._threads: dict[str | None, _Row] = {None: _Row(factory, "All", partial(self._open, None))}
        self._agents: dict[str, _Row] = {}
        self._thread_list, self._agent_list = factory.box("aug-column"), factory.box("aug-column")
        self.widget = factory.box(
            "aug-sidebar aug-column",
            factory.html("aug-heading", "Threads"),
            self._thread_list,
            factory.html("aug-heading", "Agents"),
            self._agent_list,
        )

    def draw(self, snapshot: Snapshot, heard: Counter[str]) -> None:
        self._draw_threads({name: heard[name] for name in snapshot.threads})
        for index, agent in enumerate(snapshot.agents):
            if agent.id not in self._agents:
                classes = f"aug-agent {markup.colour_class(index)}"
                self._agents[agent.id] = _Row(
                    self._factory, agent.id, partial(self._mention, agent.id), classes
                )
            self._draw_agent(self._agents[agent.id], agent, snapshot)
        self._agent_list.children = tuple(row.widget for row in self._agents.values())

    def _draw_threads(self, counts: dict[str, int]) -> None:
        self._counts = counts
        if self.thread is not None:
            self._read[self.thread] = counts[self.thread]
        for name, heard in counts.items():
            if name not in self._threads:
                self._threads[name] = _Row(self._factory, name, partial(self._open, name))
            unread = heard - self._read.get(name, 0)
            note = f'<span class="aug-unread" title="{unread:,} unread">{unread:,}</span>'
            self._threads[name].note.value = note if unread > 0 else ""
        for key, row in self._threads.items():
            set_class(row.widget, "aug-open", key == self.thread)
        self._thread_list.children = tuple(row.widget for row in self._threads.values())

    def _draw_agent(self, row: _Row, agent: AgentStatus, snapshot: Snapshot) -> None:
        with row.widget.hold_sync():
            for state in _STATES:
                set_class(row.widget, f"aug-{state}", state == agent.state)
        voted = agent.voted and agent.state == "parked" and snapshot.running
        side = {True: "✓ agrees", False: "✗ differs", None: ""}[agent.agrees]
        row.note.value = markup.muted(side or ("✓ voted" if voted else agent.state))
        facts = (agent.role, agent.model, count(agent.steps, "step"), markup.tokens(agent.usage))
        row.button.tooltip = f"Write to @{agent.id}\n" + " · ".join(
            markup.line(fact) for fact in facts if fact
        )

    def _open(self, thread: str | None) -> None:
        self.thread = thread
        if thread is None:
            self._read = dict(self._counts)
        self._changed()


def _as_text(item: Item) -> str:
    """A message or a request, for an export that allows no HTML."""
    if isinstance(item, Ask):
        opened, settled = item.opened, item.settled
        fate = f"{outcome(opened, settled)} {settled.text}".strip() if settled else "waiting"
        return f"\n[{fate}] {opened.title}\n{opened.detail}".rstrip()
    return f"\n{item.agent}: {item.text}" if isinstance(item, Message) else ""


def _status(snapshot: Snapshot) -> tuple[str, str]:
    """A word or three, and its tone."""
    if snapshot.pending and not snapshot.read_only:
        return "waiting for you", "warn"
    if snapshot.running:
        return "running", "info"
    if snapshot.reason is None:
        return "not running", ""
    return reason_label(snapshot.reason), _TONES.get(snapshot.reason, "warn")


def _spent(snapshot: Snapshot) -> str:
    return " · ".join(filter(None, (count(snapshot.steps, "step"), markup.tokens(snapshot.usage))))


def _title_html(snapshot: Snapshot, status: tuple[str, str]) -> str:
    labels = filter(None, (snapshot.label, "read-only" if snapshot.read_only else ""))
    badges = (*map(markup.badge, labels), markup.badge(*status))
    facts = markup.DOT.join((*badges, markup.muted(_spent(snapshot))))
    task = escaped(markup.line(snapshot.task, 200) or "Session")
    return f'<div class="aug-title"><b>{task}</b>{markup.DOT}<span class="aug-facts">{facts}</span></div>'


def _phases_html(snapshot: Snapshot) -> str:
    if not snapshot.phases:
        return f'<div class="aug-phases">{markup.muted("Free-form")}</div>'
    steps = []
    for phase, standing in snapshot.track:
        steps.append(f'<span class="aug-phase aug-{standing}"><i>{MARKS[standing]}</i> {phase.label}</span>')
        if standing == "now":
            steps.append(markup.badge(snapshot.tally, "info"))
    return f'<div class="aug-phases">{markup.DOT.join(steps)}</div>'


def _overview_html(lines: Sequence[str], confinement: str) -> str:
    """One line, which opens to all of them."""
    body = "".join(f"<div>{escaped(line)}</div>" for line in lines)
    badge = confinement and f"{markup.badge(f'commands: {confinement}')} "
    return f'<div class="aug-overview">{markup.folded(badge + escaped(" · ".join(lines)), body)}</div>'


def _doubts(result: Result[object]) -> list[str]:
    return [doubt for doubt in result.doubts if doubt not in LABELLED and result.value is not None]


def _result_html(result: Result[object], *, last_words: bool, prose: bool) -> str:
    """``last_words`` also shows what an agent said last, where the team agreed on no answer."""
    completed = result.reason is Reason.COMPLETED
    body = ""
    if result.value is not None and (completed or last_words or not prose):
        body = value_html(result.value, prose=prose)
    elif result.text and (completed or last_words):
        body = markup.draft(markup.clipped(mask(result.text)), exact=not prose)
    fits = result.has_value and (completed or not prose)
    heading = "Result" if fits else "No value" if completed else reason_label(result.reason).capitalize()
    why = result.detail or _WHY.get(result.reason, "")
    share = "" if result.agreement is None else markup.muted(f"{result.agreement:.0%} of the panel agree")
    detail = (
        share if fits and not result.detail else f'<span class="aug-muted">{markup.whole(why, 2000)}</span>'
    )
    warnings = "".join(markup.notice(doubt, warning=True) for doubt in _doubts(result))
    tone = "warn" if warnings or (completed and not fits) else _TONES.get(result.reason, "warn") or "plain"
    return f'<div class="aug-result aug-{tone}"><div><b>{heading}</b> {detail}</div>{body}{warnings}</div>'
