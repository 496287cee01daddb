"""What the soak does in each round. A wrong value, or an error that has no name, is raised."""

import asyncio
import gc
import random
from collections import Counter

import pandas as pd

from augury_core import Auggie, Session, Team
from augury_core.errors import AugmentError
from augury_core.store.sessions import remove_session

TIMEOUT = 1.5
FORMATS = ("openai", "anthropic")
chance = random.Random()
outcomes = Counter()


def double(number: int) -> int:
    """Twice the number."""
    return 2 * number


def fresh_agent(wire=None):
    """An agent's log grows with its runs, so no agent outlives its round."""
    agent = Auggie(model=f"{wire or chance.choice(FORMATS)}:mock", timeout=TIMEOUT)
    agent.notices.muted = True
    return agent


def fresh_team():
    agents = [{"id": wire, "model": f"{wire}:mock", "timeout": TIMEOUT} for wire in FORMATS]
    return Team.from_dict({"agents": agents, "protocol": {"mode": "light"}, "max_steps": 20})


def tally(kind, number, outcome):
    if isinstance(outcome, AugmentError):
        outcomes[f"{kind}: {type(outcome).__name__}"] += 1
    elif isinstance(outcome, BaseException):
        raise outcome
    else:
        assert outcome == 2 * number, f"{kind} doubled {number} to {outcome!r}"
        outcomes[f"{kind}: value"] += 1


def attempt(kind, work):
    number = chance.randrange(10, 10**6)
    try:
        outcome = work(f"Double {number}")
    except AugmentError as error:
        outcome = error
    tally(kind, number, outcome)


def blocking_run():
    with fresh_agent() as agent:
        attempt("run", lambda prompt: agent.run(prompt, int, functions=[double]))


def concurrent_runs():
    numbers = chance.sample(range(10, 10**6), 20)
    agents = [fresh_agent(wire) for wire in FORMATS]

    async def all_at_once():
        runs = [agents[n % 2].arun(f"Double {n}", int, functions=[double] * (n % 3 == 0)) for n in numbers]
        return await asyncio.gather(*runs, return_exceptions=True)

    for number, outcome in zip(numbers, asyncio.run(all_at_once()), strict=True):
        tally("arun", number, outcome)


def mapped_frame():
    with fresh_agent() as agent:
        frame = agent.map(pd.DataFrame({"n": chance.sample(range(10, 10**6), 20)}), "Double {n}", int)
    for row in frame.itertuples():
        if pd.isna(row.error):
            tally("row", row.n, row.result)
        else:
            assert row.error and pd.isna(row.result)
            outcomes["row: error"] += 1


def stored_session():
    number = chance.randrange(10, 10**6)
    with fresh_team().create(return_type=int) as session:
        session.notices.muted = True
        session.send(f"Double {number}")
        result = session.wait(60)
    with Session.open(session.id, return_type=int) as again:
        assert (again.result.reason, again.result.value) == (result.reason, result.value)
    remove_session(session.id)
    if result.reason == "completed":
        tally("team", number, result.value)
    else:
        assert result.detail, result
        outcomes[f"team: {result.reason}"] += 1


def script_round(seed):
    chance.seed(seed)
    for work in (blocking_run, concurrent_runs, mapped_frame, stored_session):
        work()
    return dict(outcomes)


NOTEBOOK_ROUND = (
    "agent = fresh_agent()\n"
    "attempt('magic', lambda s: get_ipython().run_cell_magic('augury', '-t int -m agent -f double', s))",
    "mapped_frame()",
    "stored_session()",
)


def forget_history():
    """Drop the agents that the magic keeps on purpose, for ``%augury transcript``."""
    from augury_nb.magics.agents import Agents

    for held in gc.get_objects():
        if type(held) is Agents:
            held.used.clear()
