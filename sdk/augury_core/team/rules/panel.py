"""A panel: each agent answers alone, the answers are counted, and those that differ may be revised."""

from typing import TYPE_CHECKING

from augury_core.approval.requests import id_after
from augury_core.errors import AugmentParseError
from augury_core.events import Phase, PhaseChanged, Replied, ReplyRefused, RequestOpened, Tallied
from augury_core.results.result_type import CUT_SHORT, ask_again
from augury_core.team.rules import gates
from augury_core.team.rules.ballots import ends
from augury_core.team.rules.gates import Events
from augury_core.team.rules.moves import signal_thread
from augury_core.team.rules.state import State

if TYPE_CHECKING:
    from augury_core.team.answers import AnswerType

_TRIES = 3
_REASON_CHARS = 1500


def own_answer(state: State, reply: Replied, wanted: "AnswerType") -> Events:
    """A reply to the bare task becomes a message if it fits. In a panel, that enters no one's inbox."""
    agent, member = reply.agent, state.members[reply.agent]
    if not (state.turn and state.gated and (state.is_panel or state.phase is Phase.P1_EXPLORE)):
        return
    try:
        if reply.truncated:
            raise AugmentParseError(CUT_SHORT)
        answer, explanation = wanted.spelled(reply.text)
    except AugmentParseError as error:
        problem = error.message[:1800]
        if member.misfits + 1 < _TRIES:
            yield ReplyRefused(agent=agent, step=reply.step, problem=ask_again(problem))
        else:
            cause = "The last was cut short. Raise max_tokens in its params." if reply.truncated else problem
            yield from gates.fail(state, agent, f"{_TRIES} replies running could not be used. {cause}")
        return
    reason = ends(f"{reply.thought.strip()}\n{explanation}".strip(), _REASON_CHARS)
    signal = "PROPOSE" if state.is_panel else "READY"
    thread, content = signal_thread(state), f"{signal}: {answer}\n\n{reason}".strip()
    readers = () if state.is_panel else tuple(name for name in state.active if name != agent)
    yield gates.message(state, agent, thread, content, answer=answer, targets=readers, signal=signal)
    if not state.is_panel:
        yield from gates.review_gate(state)
        given = [message.answer for message in state.ballots.cast.values()]
        if state.phase is Phase.P5_SUBMIT and given == [answer] * len(state.active):
            # To reach the same answer alone says more than a small model's vote, which could only spoil it.
            yield Tallied(camps=(state.active,), answers=(answer,), outcome="decided")


def count(state: State, wanted: "AnswerType", program: bool) -> Events:
    """What follows once no panellist is at work. ``program`` says that the human is ``on_request``."""
    ballots = state.ballots
    for name in [name for name in state.active if name not in (*ballots.cast, *state.failed)]:
        yield from gates.fail(state, name, "It gave no answer.")
    if ballots.cast and not ballots.outcome:
        if state.phase is Phase.P1_EXPLORE:
            yield PhaseChanged(phase=Phase.P5_SUBMIT)
        yield (tallied := _tallied(state, wanted))
        if tallied.outcome != "undecided":
            yield from gates.review_gate(state)
            return
    if ballots.cast and ballots.count:
        yield _question(state, ballots.count)
    yield from gates.end_for_failures(state, program)


def _tallied(state: State, wanted: "AnswerType") -> Tallied:
    """An answer wins only if the votes that are missing could not have stopped it."""
    assert state.config.protocol is not None
    cast = state.ballots.cast
    voters = [name for name in state.active if name in cast]
    missing = tuple(name for name in state.active if name not in cast)
    vote = wanted.tally([cast[name].answer for name in voters])
    speakers = [vote.winner, *(camp[0] for camp in vote.camps[1:])]
    may_revise = len(vote.camps) > 1 and state.ballots.revisions < state.config.protocol.rounds
    return Tallied(
        camps=tuple(tuple(voters[at] for at in camp) for camp in vote.camps),
        answers=tuple(cast[voters[at]].answer for at in speakers),
        missing=missing,
        outcome="revise" if may_revise else "decided" if vote.lead > len(missing) else "undecided",
    )


def _question(state: State, tallied: Tallied) -> RequestOpened:
    least = len(tallied.camps[0]) - len(tallied.missing)
    options = [text for text, camp in zip(tallied.answers, tallied.camps, strict=True) if len(camp) >= least]
    title = "The panel is tied, and needs you to choose an answer"
    if tallied.missing:
        title = f"No majority without {', '.join(tallied.missing)}. Resume to try again, or choose an answer"
    return RequestOpened(agent="", id=id_after(state.seq), kind="question", title=title, options=(*options,))
