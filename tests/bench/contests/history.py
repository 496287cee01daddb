"""A long stored session: what a step costs in it, and what it costs to open."""

from augury_core import Session, Team
from tests.bench.contests.stopwatch import play, stopwatch
from tests.bench.contests.teams import team_file

_AGENTS, _TURN_STEPS, _FILL_MESSAGES, _TIMED_TURNS = 4, 100, 10, 5


def step(contestant, messages):
    # Under the default limit, prompts at 1,000 messages would still be growing, and not be comparable.
    compact = {"soft_limit_chars": 20_000, "keep_tail_chars": 8_000}
    file = team_file(_AGENTS, max_steps=_TURN_STEPS, session={"checkpoint": {"compact": compact}})
    with Team.from_dict(file).create(session_id="long") as session:
        play("ring", agents=_AGENTS, messages=_FILL_MESSAGES)
        _take_turns(session, messages // (_TURN_STEPS * _FILL_MESSAGES))
        with stopwatch("ring", agents=_AGENTS) as measured:
            _take_turns(session, _TIMED_TURNS)
        assert measured["calls"] == _TIMED_TURNS * _TURN_STEPS
        _check(session, messages)
    return measured


def reopen(contestant, messages):
    with stopwatch("ring", agents=_AGENTS) as measured:
        session = Session.open("long")
        session.snapshot()
    with session:
        _check(session, messages)
    return measured


def _take_turns(session, turns):
    for _ in range(turns):
        session.resume()
        assert session.wait().reason == "max_steps"


def _check(session, messages):
    assert len(session.messages(limit=10**7)) == messages + _TIMED_TURNS * _TURN_STEPS
