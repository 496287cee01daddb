"""Who takes a step, and what happens when no one will."""

import math
from collections import Counter
from collections.abc import Callable, Container
from typing import Literal

from augury_core.events import MailSent, MessageSent, Phase, Reason, TurnEnded
from augury_core.models.budget import UNCOUNTED, reaches
from augury_core.runtime.text import count
from augury_core.team.rules import gates
from augury_core.team.rules.gates import Events
from augury_core.team.rules.moves import legal_moves
from augury_core.team.rules.state import HUMAN, Member, State


def tier(state: State, member: Member) -> Literal["ignore", "skim", "full"]:
    """How much is shown of the mail that may be shortened: by its best score, raised to the floor."""
    settings, votes = state.config.attention, state.gate.votes
    if not settings.enabled:
        return "full"
    floor = settings.floors.default
    if state.phase is Phase.P1_EXPLORE:
        floor = floor if member.id in votes else settings.floors.p1_ready_pending
    elif state.gated and votes:
        floor = settings.floors.near_gate
    raised = max(member.best_score, member.own_floor, floor)
    return "ignore" if raised < settings.tiers.ignore else "skim" if raised < settings.tiers.skim else "full"


def due(state: State, stepping: Container[str]) -> list[str]:
    """Every model that has work and is not ``stepping``, and the one scripted agent whose go it is."""
    models = [name for name in state.active if name not in stepping and name not in state.scripted]
    names = [name for name in models if has_work(state, name)]
    scripts = list(state.scripted)
    if scripts and not any(name in stepping for name in scripts):
        after = scripts.index(state.last_scripted) + 1 if state.last_scripted else 0
        unfinished = [name for name in scripts if state.members[name].conversation.open_calls]
        names += [n for n in unfinished + scripts[after:] + scripts[:after] if has_work(state, n)][:1]
    return names


def has_work(state: State, agent: str) -> bool:
    member = state.members[agent]
    if member.conversation.open_calls:
        return state.phase is not Phase.COMPLETED
    return member.replies < state.scripted.get(agent, math.inf) and wants_step(state, agent)


def wants_step(state: State, agent: str) -> bool:
    """False for an agent that is parked, benched or has failed."""
    member = state.members[agent]
    return not member.error and not _is_circling(state, member) and _has_cause(state, member)


def _is_circling(state: State, member: Member) -> bool:
    """Such an agent is parked, or it could spend for ever."""
    return member.fruitless_steps >= state.config.patience * (4 if member.may_be_waiting else 1)


def _has_cause(state: State, member: Member) -> bool:
    agent = member.id
    if agent not in state.active or state.phase is Phase.COMPLETED or _too_many_rejections(state):
        return False
    if state.gate.request and state.gate.stuck:
        return False
    if member.called or member.owes_reply:
        return True
    if state.gated:
        if not legal_moves(state, agent).owed:
            return False
        if member.silent_replies < 2:
            return True
    ignored = state.config.attention.schedule.skip_t0_llm and tier(state, member) == "ignore"
    return member.has_whole_mail or (bool(member.inbox) and not ignored)


def _too_many_rejections(state: State) -> bool:
    rules = state.config.protocol
    return state.gated and state.gate.rejections >= (rules.max_rejections if rules else 3)


def spent(state: State) -> TurnEnded | None:
    """The end that is due instead of another step, if any."""
    steps, budget, turn = state.config.max_steps, state.config.budget, state.turn
    assert turn is not None
    if steps and turn.steps >= steps:
        detail = f"The turn used its {count(steps, 'step')}. Resume for as many more, or raise max_steps."
        return gates.end(state, Reason.MAX_STEPS, detail)
    if budget.tokens and turn.tokens >= budget.tokens:
        detail = f"The turn used its {budget.tokens:,} tokens. Resume, or raise budget.tokens."
    elif budget.usd is not None and reaches(state.usage.known_cost - turn.cost_before, budget.usd):
        detail = f"The turn used its ${budget.usd:g}. Resume, or raise budget.usd."
    elif budget.usd is not None and turn.unpriced:
        detail = f"For {turn.unpriced}, {UNCOUNTED}. Give it prices, or use budget.tokens."
    else:
        return None
    return gates.end(state, Reason.BUDGET, detail)


def when_all_parked(
    state: State, *, human: bool, program: bool = False, count_panel: Callable[[], Events] | None = None
) -> Events:
    """Nothing runs or will. This yields nothing only while a request waits for a human who is here.

    ``program`` says that the human is ``on_request``.
    """
    if state.requests:
        if not human:
            title = next(iter(state.requests.values())).title
            detail = f"{title}: no human is here to decide. Resume where one is."
            yield gates.end(state, Reason.NEEDS_HUMAN, detail)
    elif state.phase is Phase.COMPLETED:
        yield gates.end(state, Reason.COMPLETED)
        yield from _follow_up_unread(state)
    elif gates.gate_is_due(state):
        yield from gates.review_gate(state)
    elif count_panel and state.is_panel and not _too_many_rejections(state):
        yield from count_panel()
    elif state.gated:
        yield from _when_stuck(state, human, program)
    elif len(state.failed) == len(state.active):
        yield gates.end(state, Reason.ERROR, gates.failures(state))
    elif circling := _circling(state):
        yield gates.end(state, Reason.STALLED, f"{circling}. Send the team a message to go on.")
    else:
        yield gates.end(state, Reason.IDLE, gates.failures(state))


def _circling(state: State) -> str:
    """Names the agents that are parked only because they got nowhere."""
    members = [state.members[name] for name in state.active if name not in state.failed]
    names = ", ".join(m.id for m in members if _is_circling(state, m) and _has_cause(state, m))
    return names and f"{names} made no progress for longer than the key `patience` allows"


def _follow_up_unread(state: State) -> Events:
    """A human's message that came too late for any agent to read it counts as one after the end."""
    unread = {
        name: [
            mail.item
            for mail in state.members[name].inbox
            if isinstance(mail.item, MessageSent) and mail.item.author == HUMAN and not mail.item.signal
        ]
        for name in state.active
        if name not in state.scripted  # A script would do no better for reading it.
    }
    readers = Counter(message.seq for messages in unread.values() for message in messages)
    missed = [m for messages in unread.values() for m in messages if readers[m.seq] == len(m.targets)]
    if missed:
        yield from gates.begin_round(state, missed[-1].content)
        for name in [name for name in state.active if not unread.get(name)]:
            yield MailSent(agent=name, text=gates.brief(state))


def _when_stuck(state: State, human: bool, program: bool) -> Events:
    owing = [name for name in state.active if legal_moves(state, name).owed]
    able = [name for name in owing if name not in state.failed]
    phase = f"The {state.phase.label} phase" if state.phase else "The gate"
    if _too_many_rejections(state):
        cause = f"{phase} was rejected {count(state.gate.rejections, 'time')}"
    elif able and not state.gate.reminded:
        for name in able:
            yield MailSent(agent=name, text="The team is waiting for your move.", reminder=True)
        return
    elif len(able) < len(owing):
        yield from _when_votes_failed(state, owing, program)
        return
    else:
        waiting = f"{phase} is stuck, waiting for {', '.join(owing)}"
        cause = ". ".join(filter(None, [waiting, _circling(state)]))
    if human:
        yield gates.gate_request(state, f"{cause}. {_way_past(state).capitalize()}, or reject to stop")
    else:
        yield gates.end(state, Reason.STALLED, f"{cause}. Send the team a message to go on.")


def _way_past(state: State) -> str:
    if state.phase is Phase.P5_SUBMIT and not state.gate.text:
        return "ask the team for an answer (there is none to approve)"
    return "approve to open the gate anyway"


def _when_votes_failed(state: State, owing: list[str], program: bool) -> Events:
    anyone_left = len(state.failed) < len(state.active)
    if anyone_left or state.gate.draft:
        yield gates.gate_request(
            state,
            f"{', '.join(state.failed)} failed, and the gate has no vote from {', '.join(owing)}. "
            f"Resume to try again, {_way_past(state)}, or reject to stop",
        )
    yield from gates.end_for_failures(state, program)
