"""What a surface draws: how a turn ended, a session at one moment, and what a team may do unasked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, Literal, TypeVar

from augury_core.approval.requests import Request
from augury_core.events import Phase, Reason, Usage
from augury_core.secrets import mask
from augury_core.team.file.agents import AgentConfig
from augury_core.team.file.config import TeamConfig
from augury_core.team.rules import schedule
from augury_core.team.rules.state import State
from augury_core.tools.tool import Tool, Toolset
from augury_core.tools.workspace import roots

T_co = TypeVar("T_co", covariant=True)
Standing = Literal["done", "now", "next"]
SCRIPTED, REPLAYED = LABELLED = "Scripted agents took part, which are no models.", "This is a replay."
"""The doubts that a surface shows as the snapshot's ``label``."""
MARKS: dict[Standing, str] = {"done": "✓", "now": "●", "next": "○"}


@dataclass(frozen=True, repr=False)
class Result(Generic[T_co]):
    """How a turn ended: the team's ``value``, the ``reason``, and any ``doubts`` about it.

    >>> result = session.wait()
    >>> answer = result.value if result.reason == "completed" else result.detail
    """

    value: T_co | None
    """The approved answer as ``return_type``, or as text without one. ``None`` if the team has no answer."""
    text: str
    """The approved ``FINAL:`` draft without its prefix, or else the last thing that an agent said."""
    reason: Reason
    usage: Usage
    detail: str = ""
    """Why it ended, in a sentence, with the fix."""
    session_id: str = ""
    agents: tuple[str, ...] = ()
    """Those that took part: each has replied at least once."""
    failed: dict[str, str] = field(default_factory=dict, hash=False)
    """The error of each agent that failed and has not come back."""
    steps: int = 0
    """Model calls. Like ``usage`` and ``seconds``, it counts all the session's turns so far."""
    seconds: float = 0
    doubts: tuple[str, ...] = ()
    """What speaks against the value, a sentence each: a failure, a missing vote, a denied call, a script."""
    agreement: float | None = None
    """The share of a panel that gave this answer, failed agents included. ``None`` for any other result."""

    @property
    def cost(self) -> float | None:
        """US dollars, or ``None`` if the cost of any call is unknown. ``usage`` has the parts.

        >>> dollars = session.wait().cost
        """
        return self.usage.cost

    @property
    def has_value(self) -> bool:
        """Whether the team gave an answer. That may be ``None``, where the type allows it.

        >>> answered = session.wait().has_value
        """
        return self.value is not None or (self.reason is Reason.COMPLETED and not self.detail)

    def __repr__(self) -> str:
        shown: dict[str, object] = {"value": self.value, "reason": self.reason.value}
        shown |= {"agents": self.agents, "steps": self.steps}
        if self.agreement is not None:
            shown["agreement"] = round(self.agreement, 2)
        if self.cost is not None:
            shown["cost"] = float(f"{self.cost:.6g}")
        more = {"text": self.text * (self.value is None), "detail": self.detail, "doubts": self.doubts}
        shown |= {name: given for name, given in more.items() if given}
        return mask(f"Result({', '.join(f'{name}={given!r}' for name, given in shown.items())})")


@dataclass(frozen=True)
class AgentStatus:
    id: str
    role: str
    model: str
    state: Literal["working", "parked", "benched", "failed"]
    voted: bool
    """Whether it has sent the present phase's signal."""
    steps: int
    usage: Usage
    agrees: bool | None = None
    """Once a panel has its answer, whether this agent gave it. ``None`` if it gave none."""


@dataclass(frozen=True)
class Snapshot:
    """A session at one moment. It costs the same however long the session is."""

    seq: int
    """The last event that it reflects."""
    task: str
    running: bool
    phases: tuple[Phase, ...]
    """Those of the present round, without ``COMPLETED``. Empty in a free-form session."""
    phase: Phase | None
    votes: int
    voters: int
    agents: tuple[AgentStatus, ...]
    threads: dict[str, int]
    """Each thread's number of messages."""
    pending: tuple[Request, ...]
    steps: int
    usage: Usage
    reason: Reason | None
    """Why the last turn ended. ``None`` while one runs, and before the first."""
    detail: str
    label: Literal["", "scripted", "replayed"]
    """Set where no model is at work. Every surface shows it."""
    read_only: bool
    """True for ``Session.watch``."""
    answering: bool = False
    """True while ``votes`` counts a panel's answers, which may differ."""

    @property
    def track(self) -> list[tuple[Phase, Standing]]:
        """Each of ``phases``, and where the team stands with it."""
        at = self.phases.index(self.phase) if self.phase in self.phases else len(self.phases)
        return [
            (phase, "done" if n < at else "now" if n == at else "next") for n, phase in enumerate(self.phases)
        ]

    @property
    def tally(self) -> str:
        """The votes of the present phase, as in ``1 of 2 agreed``."""
        word = "answered" if self.answering else "ready" if self.phase is Phase.P1_EXPLORE else "agreed"
        return f"{self.votes} of {self.voters} {word}" if self.voters else "not begun"


def snapshot_of(
    state: State, models: Mapping[str, str], pending: list[Request], running: bool, read_only: bool
) -> Snapshot:
    config = state.config
    active = state.active if state.begun else config.first_roster
    answering = state.is_panel and not state.agreed
    return Snapshot(
        seq=state.seq,
        task=state.task or config.task or "",
        running=running,
        phases=state.phases or config.first_phases,
        phase=state.phase,
        votes=len(state.ballots.cast if answering else state.gate.votes),
        voters=len(active),
        agents=tuple(_status(state, a, models[a.id], a.id in active, running) for a in config.agents),
        threads={name: len(messages) for name, messages in state.by_thread.items()},
        pending=tuple(pending),
        steps=state.steps,
        usage=state.usage,
        reason=state.ended.reason if state.ended else None,
        detail=state.ended.detail if state.ended else "",
        label="replayed" if state.replayed else "scripted" if state.scripted else "",
        read_only=read_only,
        answering=answering,
    )


def _status(state: State, agent: AgentConfig, model: str, active: bool, running: bool) -> AgentStatus:
    member, ballots = state.members[agent.id], state.ballots
    is_counted = state.is_panel and ballots.backers and agent.id in ballots.cast
    busy = member.calling or member.conversation.open_calls or schedule.has_work(state, agent.id)
    at_work: Literal["working", "parked"] = "working" if running and busy else "parked"
    return AgentStatus(
        id=agent.id,
        role=agent.role or "",
        model=member.model or model,
        state="failed" if member.error else at_work if active else "benched",
        voted=agent.id in (ballots.cast if state.is_panel else state.gate.votes),
        steps=member.steps,
        usage=member.usage,
        agrees=agent.id in ballots.backers if is_counted else None,
    )


def overview(config: TeamConfig, folder: Path, functions: Mapping[str, Sequence[Tool]]) -> list[str]:
    """What a person should know before the team starts: its reach, what runs unasked, and who is benched."""
    places = dict.fromkeys(str(root) for a in config.agents for root in roots(config.tools_for(a), folder))
    by_reach: dict[str, list[str]] = {}
    by_confinement: dict[str, list[str]] = {}
    for agent in config.agents:
        own = [tool for tool in functions.get(agent.id, ()) if not isinstance(tool, Toolset)]
        by_reach.setdefault(_unasked(config, agent, own), []).append(agent.id)
        by_confinement.setdefault(config.tools_for(agent).confinement, []).append(agent.id)
    lines = [f"Root: {', '.join(places)}"]
    is_sandboxed = any(words.startswith("sandboxed") for words in by_confinement)
    for heading, groups in (("Runs unasked", by_reach), ("Commands", by_confinement if is_sandboxed else {})):
        for words, names in groups.items():
            whom = f" for {', '.join(names)}" if len(groups) > 1 else ""
            lines.append(f"{heading}{whom}: {words}")
    tools = [tool for listed in functions.values() for tool in listed]
    servers = [server.about(name) for name, server in config.mcp_servers.items() if not server.disabled]
    servers += dict.fromkeys(tool.spec.description for tool in tools if isinstance(tool, Toolset))
    given = dict.fromkeys(f"{tool.spec.name}()" for tool in tools if not isinstance(tool, Toolset))
    if is_sandboxed and (given or servers):
        lines.append(f"Not sandboxed: {', '.join([*given, *['MCP servers'] * bool(servers)])}")
    lines += servers
    if benched := [agent.id for agent in config.agents if agent.id not in config.first_roster]:
        lines.append(f"Benched: {', '.join(benched)}")
    if unnamed := [a for a in config.agents if not (a.model or a.backend)]:
        chosen = unnamed[0].choice
        lines.append(f"Default model: {chosen.model} ({chosen.why})")
    return lines


def _unasked(config: TeamConfig, agent: AgentConfig, functions: Sequence[Tool]) -> str:
    tools, policy = config.tools_for(agent), config.policy_for(agent)
    classes = [
        ("shell", "commands", tools.confinement != "none", policy.shell),
        ("file", "writes", not tools.read_only, policy.file_write),
        ("web", "web requests", tools.web.enabled, policy.web),
    ]
    blocks = tools.model_fields_set if config.is_panel else {"shell", "file", "web"}
    free = ["reading files"] * ("file" in blocks) + [
        f"all {name}" if policy.bypass or level == "off" else f"ordinary {name}"
        for block, name, enabled, level in classes
        if block in blocks and enabled and (policy.bypass or level != "require")
    ]
    own = [f"{tool.spec.name}()" for tool in functions if policy.bypass or not tool.may_ask]
    return ", ".join([*free, *own]) or "nothing"
