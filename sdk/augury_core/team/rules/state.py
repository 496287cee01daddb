"""All that a session knows, of itself and of each agent: a fold over its events, and nothing else."""

import re
from dataclasses import dataclass, field, replace

from augury_core import events as ev
from augury_core.approval.service import denial
from augury_core.events import Phase, Usage
from augury_core.models.budget import tokens_of
from augury_core.step.conversation import Conversation
from augury_core.team.file.config import TeamConfig
from augury_core.team.rules import signals
from augury_core.team.rules.ballots import Ballots


@dataclass(frozen=True, slots=True)
class Mail:
    item: ev.MessageSent | str
    """A message, or Augury's own word."""
    whole: bool = True
    """Attention may not shorten it."""
    bare: str = ""
    """For an agent that is told nothing of the team, in place of Augury's word."""


@dataclass
class Member:
    id: str
    own_floor: float = 0
    conversation: Conversation = field(default_factory=Conversation)
    inbox: list[Mail] = field(default_factory=list)
    best_score: float = 0
    has_whole_mail: bool = False
    called: bool = False
    """Its inbox holds something that wakes it even after its vote."""
    owes_reply: bool = False
    """It has read something, mail or a tool's result, that it has not yet replied to."""
    silent_replies: int = 0
    fruitless_steps: int = 0
    """Steps running in which it neither did nor heard anything new."""
    may_be_waiting: bool = False
    """Its last call was one that may wait or act unseen, such as a command or a function of the user's."""
    cut_replies: int = 0
    """Replies running that were cut short."""
    misfits: int = 0
    """Replies that were refused since its last message."""
    call: tuple[object, ...] = ()
    """The name and arguments of its latest call."""
    used_tools: set[str] = field(default_factory=set)
    step: int = 0
    calling: bool = False
    model: str = ""
    steps: int = 0
    replies: int = 0
    usage: Usage = field(default_factory=Usage)
    own_threads: list[str] = field(default_factory=list)
    error: str = ""
    """Why it failed. It keeps its place in the roster, its vote and its mail, but takes no step."""

    def deliver(self, mail: Mail, *, calls: bool, score: float = 0, is_new: bool = False) -> None:
        if is_new:
            self.fruitless_steps = 0
        self.inbox.append(mail)
        self.best_score = max(self.best_score, 0 if mail.whole else score)
        self.has_whole_mail |= mail.whole
        self.called |= calls

    def rouse(self) -> None:
        self.silent_replies = self.fruitless_steps = 0

    def apply(self, event: ev.AgentEvent) -> None:
        self.conversation.apply(event)
        match event:
            case ev.Prompted():
                if self.inbox:
                    self.silent_replies = 0
                self.inbox, self.best_score = [], 0
                self.has_whole_mail = self.called = False
                self.owes_reply = True
            case ev.StepStarted():
                self.step, self.model, self.calling = event.seq, event.model, True
            case ev.StepFailed():
                self.calling = False
                if not event.cancelled:
                    self.owes_reply = False
                    self.silent_replies += 1
            case ev.Compacted():
                self.owes_reply = True
                self.silent_replies = 0
            case ev.Replied():
                self.calling = False
                self.replies += 1
                self.fruitless_steps += 1
                self.cut_replies = self.cut_replies + 1 if event.truncated else 0
                self.owes_reply = bool(event.tool_calls)
                self.silent_replies = 0 if event.tool_calls else self.silent_replies + 1
            case ev.ToolStarted(request=""):
                self.call = (event.name, event.arguments)
            case ev.ToolFinished(request="", remote=False, status="completed" | "pending_approval"):
                self.used_tools.add(event.name)
            case ev.ReplyRefused():
                self.misfits += 1
                self.deliver(Mail(event.problem), calls=True)
            case ev.AgentFailed():
                self.error = event.error


HUMAN = "human"
MESSAGE_TOOLS = ("send_message", "read_resource", "ask_user", "create_thread")
_CUT, ASIDE = "was cut short", "came with a tool call, and no reply followed"
_NEVER_WAIT = (*MESSAGE_TOOLS, "read_file", "list_directory", "write_file", "append_file", "edit_file")


@dataclass
class Gate:
    """The present phase's votes."""

    draft: ev.MessageSent | None = None
    text: str = ""
    """The last draft without its prefix. It outlives a rejection, as the human may open the gate anyway."""
    votes: set[str] = field(default_factory=set)
    rejections: int = 0
    reminded: bool = False
    request: ev.RequestOpened | None = None
    stuck: bool = False
    """The request asks to open the gate without an agreement."""
    approved: bool = False
    """The human has said yes."""


@dataclass
class Turn:
    started: float = 0
    cost_before: float = 0
    """What the session had cost when it began."""
    steps: int = 0
    tokens: int = 0
    unpriced: str = ""
    """An agent that made a call whose cost is not known."""


class State:
    def __init__(self, config: TeamConfig) -> None:
        self.config = config
        self.members = {agent.id: Member(agent.id, agent.attention.floor) for agent in config.agents}
        self.active: tuple[str, ...] = ()
        self.submitter = ""
        self.threads: dict[str, tuple[str, ...]] = {HUMAN: ()}
        self.messages: list[ev.MessageSent] = []
        self.replies: list[ev.Replied] = []
        """What free-form agents said to the human."""
        self.by_thread: dict[str, list[ev.MessageSent]] = {HUMAN: []}
        self.task = self.last_asked = ""
        self.plan = self.answer = self.last_said = self.last_scripted = ""
        self.last_said_flaw = ""
        """Why ``last_said`` can be no answer, if so."""
        self.doubts: dict[str, None] = {}
        """What happened in this round that speaks against its answer."""
        self.phases: tuple[Phase, ...] = ()
        self.phase: Phase | None = None
        self.gate = Gate()
        self.is_panel = config.is_panel
        self.ballots = Ballots()
        self.requests: dict[str, ev.RequestOpened] = {}
        self.approved: dict[str, ev.RequestOpened] = {}
        """Approved calls that have no result yet."""
        self.running_approved: set[str] = set()
        self.turn: Turn | None = None
        self.ended: ev.TurnEnded | None = None
        self.replayed = False
        self.steps = self.seq = 0
        self.seconds = self.time = 0.0
        self.usage = Usage()
        self.scripted = {agent.id: len(agent.script) for agent in config.agents if agent.scripted}
        """How many replies each scripted agent has."""
        self._settled_at = 0
        self._seen: set[int] = set()
        """What was said and done since the phase or the turn began, or the human wrote."""

    @property
    def begun(self) -> bool:
        return bool(self.turn or self.ended)

    @property
    def gated(self) -> bool:
        """Whether the team works towards the end of a phase, and is not free-form or done."""
        return self.phase not in (None, Phase.COMPLETED)

    @property
    def needs_draft(self) -> bool:
        return self.phase in signals.DRAFT_OF and self.gate.draft is None

    @property
    def agreed(self) -> bool:
        if self.is_panel:
            return self.gated and self.ballots.outcome == "decided"
        return self.gated and bool(self.active) and not self.needs_draft and self.gate.votes >= {*self.active}

    @property
    def failed(self) -> dict[str, str]:
        """The error of each agent of the roster that has failed."""
        return {name: error for name in self.active if (error := self.members[name].error)}

    @property
    def all_doubts(self) -> tuple[str, ...]:
        failed = [member.id for member in self.members.values() if member.error]
        return *self.doubts, *[f"{', '.join(failed)} failed."] * bool(failed)

    @property
    def calls_are_open(self) -> bool:
        """Whether a call that does more than talk is yet to run, waits for approval, or has not finished."""
        begun = (each.call for name in self.active for each in self.members[name].conversation.open_calls)
        return (
            bool(self.approved)
            or any(request.kind == "tool" for request in self.requests.values())
            or any(call.name not in MESSAGE_TOOLS for call in begun)
        )

    @property
    def gate_thread(self) -> str | None:
        if self.config.protocol is not None:
            return self.config.protocol.gates.get(self.phase) if self.phase else None
        return self.config.gate.thread_name if self.config.gate and self.gated else None

    def apply(self, event: ev.Event) -> None:
        self.seq, self.time = event.seq, event.time
        if isinstance(event, ev.AgentEvent):
            self._apply_request(event)
            if member := self.members.get(event.agent):
                self._count_cost(event, member)
                if not event.run:  # A call for a summary is no part of the conversation.
                    self._apply_to_member(event, member)
            return
        match event:
            case ev.MessageSent():
                self._deliver(event)
                self._count(event)
            case ev.Tallied():
                self._take_count(event)
            case ev.ThreadCreated():
                self.threads[event.name] = event.participants
                self.by_thread.setdefault(event.name, [])
                if event.agent:
                    self.members[event.agent].own_threads.append(event.name)
            case ev.PhaseChanged():
                self._note_how_the_gate_opened()
                if self.phase is Phase.P5_SUBMIT:
                    self.answer = self.gate.text
                elif self.gate.text:
                    self.plan = self.gate.text
                self.phase, self.gate = event.phase, Gate()
                self._start_afresh()
                for member in self.members.values():
                    member.owes_reply = self.phase is None
            case ev.RosterChanged():
                self.active, self.submitter = event.active, event.submitter
                self.gate.votes &= {*event.active}
                for member in [self.members[name] for name in self.failed]:
                    member.error, member.owes_reply, member.cut_replies, member.misfits = "", True, 0, 0
                    member.rouse()
            case ev.TurnStarted():
                self._begin_turn(event)
            case ev.TurnEnded():
                self.seconds += max(0, event.time - self.turn.started) if self.turn else 0
                self.turn, self.ended = None, event
                for member in self.members.values():
                    member.calling = False

    def _begin_turn(self, event: ev.TurnStarted) -> None:
        first, self.replayed = not self.begun, event.replayed
        self.turn, self.ended = Turn(event.time, self.usage.known_cost), None
        if event.phases:
            self.phases, self.phase, self.gate = event.phases, event.phases[0], Gate()
            self.answer = self.last_said = ""
            self.doubts, self.ballots = {}, Ballots(event.task)
        if first:
            self.task = event.task
        task = Mail(f"Task: {event.task}" if event.task else "Begin.", bare=event.task)
        for name in self.active if first else ():  # A later task comes as the human's message.
            self.members[name].deliver(task, calls=True)
        self.gate.reminded = False
        self._start_afresh()

    def _note_how_the_gate_opened(self) -> None:
        gate, phase = self.gate, self.phase
        if phase is None or not (gate.votes or gate.approved):
            return
        if self.is_panel:
            if 2 * (backers := len(self.ballots.backers)) <= len(self.active):
                self.doubts[f"Only {backers} of the panel's {len(self.active)} gave this answer."] = None
        elif missing := ", ".join(name for name in self.active if name not in gate.votes):
            by = " by the human" * gate.approved
            self.doubts[f"The {phase.label} gate was opened{by} with no vote from {missing}."] = None
        elif phase is Phase.P5_SUBMIT and len(self.members) > len(gate.votes) == 1 and not gate.approved:
            self.doubts[f"No one but its author, {self.active[0]}, voted on the answer."] = None

    def _take_count(self, count: ev.Tallied) -> None:
        ballots = self.ballots
        ballots.count, ballots.outcome = count, count.outcome
        if count.outcome == "decided":
            self._adopt(count, 0)
        elif count.outcome == "revise":
            for name in self.active:
                others = Mail(ballots.revision(name, self.last_asked))
                self.members[name].deliver(others, calls=True, is_new=True)
            ballots.cast, ballots.revisions = {}, ballots.revisions + 1

    def _adopt(self, count: ev.Tallied, camp: int) -> None:
        backers = self.ballots.backers = count.camps[camp]
        self.gate.text, self.gate.votes = count.answers[camp], {*backers}
        self.gate.draft = None if self.is_panel else self.ballots.cast[backers[0]]

    def _count_cost(self, event: ev.AgentEvent, member: Member) -> None:
        turn = self.turn or Turn()
        if isinstance(event, ev.StepStarted):
            self.steps += 1
            turn.steps += 1
            member.steps += 1
        elif isinstance(event, ev.Replied | ev.StepFailed) and event.usage:
            usage = event.usage.as_replayed() if self.replayed else event.usage
            self.usage += usage
            member.usage += usage
            if usage.cost is None and member.id not in self.scripted:
                turn.unpriced = member.id
            turn.tokens += tokens_of(event)

    def _apply_to_member(self, event: ev.AgentEvent, member: Member) -> None:
        member.apply(event)
        match event:
            case ev.Replied():
                if event.text.strip() or event.truncated:
                    self.last_said_flaw = _CUT if event.truncated else ASIDE * bool(event.tool_calls)
                self.last_said = event.text.strip() or self.last_said
                if self.phase is None and event.text.strip() and not event.tool_calls:
                    self.replies.append(event)
                if member.id in self.scripted:
                    self.last_scripted = member.id
            case ev.ToolFinished(request="", status="completed" | "pending_approval"):
                member.may_be_waiting = event.name not in _NEVER_WAIT
                if self._is_new(member.id, str(member.call), _gist(event)):
                    member.fruitless_steps = 0
                if event.name == "send_message" and member.id in self.gate.votes:
                    member.owes_reply = False
            case ev.ToolFinished(status="denied"):
                self.doubts[f"{member.id} was denied a call of {event.name}."] = None
            case ev.MailSent():
                self._mail(member.id, event.text, calls=event.reminder)
                self.gate.reminded |= event.reminder
            case ev.AgentFailed():
                self.ballots.withdraw(member.id)
                self.submitter = "" if self.submitter == member.id else self.submitter

    def _apply_request(self, event: ev.AgentEvent) -> None:
        match event:
            case ev.RequestOpened():
                self.requests[event.id] = event
                if not event.agent:  # A gate's, or a panel's question which answer wins.
                    self.gate.request, self.gate.stuck = event, not self.agreed
            case ev.RequestSettled():
                self._settled_at = event.seq
                opened = self.requests.pop(event.id)
                if not opened.agent:
                    self.gate.request, count = None, self.ballots.count
                    if count and event.outcome == "answered" and (chosen := _option(opened, event.text)):
                        self._adopt(count, count.answers.index(chosen))
                        self.gate.approved = True
                elif opened.kind == "question" and event.outcome not in ("answered", "cancelled"):
                    fate = "expired" if event.outcome == "expired" else f"was declined. {event.text}".strip()
                    self._mail(opened.agent, f"Your question {opened.title!r} {fate}")
                elif opened.call and event.outcome == "approved":
                    edited = "an edited call, in place of: " * (event.arguments is not None)
                    self.approved[event.id] = replace(opened, title=edited + opened.title)
                elif opened.call:
                    self.doubts[f"{opened.agent} was denied a call of {opened.call.name}."] = None
                    self._mail(opened.agent, f"{opened.title}\n{denial(event)}")
            case ev.ToolStarted() if event.request:
                self.running_approved.add(event.request)
            case ev.ToolFinished() if event.request:
                self.running_approved.discard(event.request)
                title = self.approved.pop(event.request).title
                result = f"Result ({event.status}): {event.result}"
                self._mail(event.agent, f"The human approved: {title}\n{result}")

    def _mail(self, agent: str, text: str, *, calls: bool = True) -> None:
        self.members[agent].deliver(Mail(text), calls=calls, is_new=self._is_new(agent, text))

    def _deliver(self, message: ev.MessageSent) -> None:
        is_order = message.author == HUMAN and message.signal != "APPROVE"
        for_all = is_order or signals.is_urgent(message.content)
        settings = self.config.attention
        always_whole = not settings.enabled or message.signal in (*signals.DRAFTS, "REJECT")
        plain, whole = Mail(message, whole=False), Mail(message)
        if message.author == HUMAN and message.seq != self._settled_at + 1:  # A program may give answers.
            self._seen.clear()
        is_new = self._is_new(message.author, message.targets, message.content)
        for name in message.targets:
            calls = for_all or name in message.mentions
            score = self._score(message, name) if settings.enabled else 0
            mail = whole if calls or always_whole or score >= settings.tiers.skim else plain
            self.members[name].deliver(mail, calls=calls, score=score, is_new=is_new)
        self.messages.append(message)
        self.by_thread[message.thread].append(message)
        if message.author == HUMAN and not message.signal:
            self.last_asked, self.last_said = message.content, ""
        elif message.answer:
            self.last_said = message.answer
        elif message.author != HUMAN and self.members[message.author].call[:1] != ("ask_user",):
            self.last_said = message.content
            self.last_said_flaw = _CUT * bool(self.members[message.author].cut_replies)

    def _score(self, message: ev.MessageSent, reader: str) -> float:
        """The sum of its features, but for a mention, which is always shown whole.

        An exchange is a mention between the two, either way.
        """
        features, author = self.config.attention.features, message.author
        exchanged = any(
            (other.author == reader and author in other.mentions)
            or (other.author == author and reader in other.mentions)
            for other in self.messages[-10:]
        )
        takes_part = reader in self.threads[message.thread]
        return round(features.thread_participant * takes_part + features.recent_interact * exchanged, 9)

    def _count(self, message: ev.MessageSent) -> None:
        gate = self.gate
        if message.author != HUMAN:
            self.members[message.author].misfits = 0
        elif message.signal != "APPROVE":
            self.ballots.withdraw(*message.targets)
            self.ballots.revisions = 0
        if message.answer:
            self.ballots.give(message)
            gate.votes |= set() if self.is_panel else {message.author}
        elif message.signal == "REJECT":
            gate.draft, gate.votes, gate.approved = None, set(), False
            gate.rejections += 1
            self._rouse_all()
        elif message.author == HUMAN:
            gate.rejections = 0
            gate.approved |= message.signal == "APPROVE"
        elif message.signal in signals.DRAFTS and (draft := signals.parse(message.content)):
            gate.draft, gate.text, gate.votes = message, draft.body, {message.author}
            gate.approved = False
        elif message.signal:
            gate.votes.add(message.author)
        else:
            return
        gate.reminded = False

    def _is_new(self, *what: object) -> bool:
        before = len(self._seen)
        self._seen.add(hash(what))
        return len(self._seen) > before

    def _start_afresh(self) -> None:
        self._seen.clear()
        self._rouse_all()

    def _rouse_all(self) -> None:
        for member in self.members.values():
            member.rouse()


def _option(question: ev.RequestOpened, answer: str) -> str:
    """The option that ``answer`` is, with or without its quotation marks."""
    return next((each for each in question.options if answer.strip() in (each, each.strip('"'))), "")


def _gist(finished: ev.ToolFinished) -> str:
    """A result without what differs at every call, news or not: the threads' pages, sizes and timings."""
    if finished.name == "read_resource":
        return ""
    has_figures = finished.name in ("append_file", "run_command")
    return re.sub(r"\d", "", finished.result) if has_figures else finished.result
