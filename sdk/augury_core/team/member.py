"""What a session knows of one agent: its inbox, and whether it is getting anywhere."""

from dataclasses import dataclass, field

from augury_core.agent.conversation import Conversation
from augury_core.events import (
    AgentEvent,
    AgentFailed,
    Compacted,
    MailSent,
    MessageSent,
    Prompted,
    Replied,
    StepFailed,
    StepStarted,
    ToolFinished,
    ToolStarted,
    Usage,
)


@dataclass(frozen=True, slots=True)
class Mail:
    item: MessageSent | str
    """A message, or Augury's own word."""
    whole: bool = True
    """Attention may not shorten it."""


@dataclass
class Member:
    id: str
    own_floor: float = 0
    may_repeat: bool = False
    """A cap on steps, tokens or time ends the turn, so the same call with the same result may go on."""
    conversation: Conversation = field(default_factory=Conversation)
    inbox: list[Mail] = field(default_factory=list)
    best_score: float = 0
    has_whole_mail: bool = False
    called: bool = False
    """Its inbox holds something that wakes it even after its vote."""
    mid_thought: bool = False
    """It has read something, mail or a tool's result, that it has not yet replied to."""
    silent_replies: int = 0
    fruitless_steps: int = 0
    """Steps running, since its last mail, in which no call did anything new."""
    call: tuple[object, ...] = ()
    """The name and arguments of its latest call."""
    last_outcome: object = None
    used_tools: set[str] = field(default_factory=set)
    step: int = 0
    calling: bool = False
    model: str = ""
    replies: int = 0
    usage: Usage = field(default_factory=Usage)
    own_threads: list[str] = field(default_factory=list)
    error: str = ""

    def deliver(self, mail: Mail, *, calls: bool, score: float = 0) -> None:
        self.inbox.append(mail)
        self.best_score = max(self.best_score, score)
        self.has_whole_mail |= mail.whole
        self.called |= calls

    def rouse(self) -> None:
        self.silent_replies = self.fruitless_steps = 0

    def apply(self, event: AgentEvent) -> None:
        self.conversation.apply(event)
        match event:
            case Prompted():
                if self.inbox:
                    self.rouse()
                self.inbox, self.best_score = [], 0
                self.has_whole_mail = self.called = False
                self.mid_thought = True
            case StepStarted():
                self.step, self.model, self.calling = event.seq, event.model, True
            case StepFailed():
                self.calling = False
                if not event.cancelled:
                    self.mid_thought = False
                    self.silent_replies += 1
            case Compacted():
                self.mid_thought = True
                self.silent_replies = 0
            case Replied():
                self.calling = False
                self.replies += 1
                self.fruitless_steps += 1
                self.mid_thought = bool(event.tool_calls)
                self.silent_replies = 0 if event.tool_calls else self.silent_replies + 1
            case ToolStarted(request=""):
                self.call = (event.name, event.arguments)
            case ToolFinished(request="", status="completed" | "pending_approval"):
                outcome = (self.call, event.result)
                if outcome != self.last_outcome or self.may_repeat:
                    self.fruitless_steps = 0
                self.last_outcome = outcome
                if not event.remote:
                    self.used_tools.add(event.name)
            case MailSent():
                self.deliver(Mail(event.text), calls=event.reminder)
            case AgentFailed():
                self.error = event.error
