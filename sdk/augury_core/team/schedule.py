"""Who takes a step, and what happens when no one will."""

from collections import Counter

from augury_core.events import MailSent, MessageSent, Phase, Reason, TurnEnded
from augury_core.team import attention, protocol
from augury_core.team.member import Member
from augury_core.team.moves import legal_moves
from augury_core.team.protocol import Events
from augury_core.team.state import HUMAN, State
from augury_core.text import count

_FRUITLESS_STEPS = 10
"""An agent whose calls have all failed this many steps running is parked, or it could spend without end."""


def tier(state: State, member: Member) -> attention.Tier:
    if not state.config.attention.enabled:
        return "full"
    exploring = state.phase is Phase.P1_EXPLORE
    return attention.tier(
        member.best_score,
        member.own_floor,
        near_gate=state.gated and not exploring and bool(state.gate.votes),
        owes_ready=exploring and member.id not in state.gate.votes,
        settings=state.config.attention,
    )


def wants_step(state: State, agent: str) -> bool:
    """False for an agent that is parked, benched or has failed."""
    member = state.members[agent]
    if agent not in state.active or state.phase is Phase.COMPLETED or _too_many_rejections(state):
        return False
    if state.gate.request and state.gate.stuck:
        return False
    able = member.fruitless_steps < _FRUITLESS_STEPS
    if member.called or (member.mid_thought and able):
        return True
    if state.gated:
        if not legal_moves(state, agent).owed:
            return False
        if able and member.silent_replies < 2:
            return True
    ignored = state.config.attention.schedule.skip_t0_llm and tier(state, member) == "ignore"
    return member.has_whole_mail or (bool(member.inbox) and not ignored)


def _too_many_rejections(state: State) -> bool:
    rules = state.config.protocol
    return state.gated and state.gate.rejections >= (rules.max_rejections if rules else 3)


def spent(state: State) -> TurnEnded | None:
    """The end that is due instead of another step, if any."""
    config, turn = state.config, state.turn
    assert turn is not None
    if config.max_steps and turn.steps >= config.max_steps:
        steps = count(config.max_steps, "step")
        detail = f"The turn used its {steps}. Resume for as many more, or raise max_steps."
        return protocol.end(state, Reason.MAX_STEPS, detail)
    if config.budget.tokens and turn.tokens >= config.budget.tokens:
        detail = f"The turn used its {config.budget.tokens:,} tokens. Resume, or raise budget.tokens."
        return protocol.end(state, Reason.BUDGET, detail)
    return None


def when_all_parked(state: State, *, human: bool) -> Events:
    """Nothing runs or will. This yields nothing only while a request waits for a human who is here."""
    if state.requests:
        if not human:
            title = next(iter(state.requests.values())).title
            yield protocol.end(
                state, Reason.NEEDS_HUMAN, f"{title}: no human is here to decide. Resume where one is."
            )
    elif state.phase is Phase.COMPLETED:
        yield protocol.end(state, Reason.COMPLETED)
        yield from _follow_up_unread(state)
    elif not state.active:
        errors = {member.error: member.id for member in state.members.values() if member.error}
        yield protocol.end(
            state, Reason.ERROR, "\n".join(f"{name}: {error}" for error, name in errors.items())
        )
    elif not state.gated:
        yield protocol.end(state, Reason.IDLE)
    else:
        yield from _when_stuck(state, human)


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
        yield from protocol.begin_follow_up(state, missed[-1].content)
        for name in [name for name in state.active if not unread.get(name)]:
            yield MailSent(agent=name, text=protocol.brief(state))


def _when_stuck(state: State, human: bool) -> Events:
    owing = [name for name in state.active if legal_moves(state, name).owed]
    if _too_many_rejections(state):
        cause = f"{state.phase} was rejected {count(state.gate.rejections, 'time')}"
    elif not state.gate.reminded:
        for name in owing:
            yield MailSent(agent=name, text="The team is waiting for your move.", reminder=True)
        return
    else:
        cause = f"{state.phase} is stuck, waiting for {', '.join(owing)}"
    if human:
        yield protocol.gate_request(state, f"{cause}. Approve to open the gate anyway, or reject to stop")
    else:
        yield protocol.end(state, Reason.STALLED, f"{cause}. Send the team a message to go on.")
