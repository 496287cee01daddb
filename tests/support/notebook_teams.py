"""Scripted teams for the tests of the session view. No model is at work in any of them."""

import json

ANSWER = {"cause": "The cache keeps every request", "line": 42}
SETUP = """\
from dataclasses import dataclass
from augury_core import Session, Team

@dataclass
class Report:
    cause: str
    line: int
"""


def call(name, /, **arguments):
    return {"tool_calls": [{"name": name, "arguments": arguments}]}


def say(thread, content):
    return call("send_message", thread=thread, content=content)


def team(task="Find the leak", *, scripts, **settings):
    agents = [{"id": name, "backend": {"type": "fake", "script": script}} for name, script in scripts.items()]
    return {"task": task, "agents": agents, **settings}


def gated(rounds=1):
    """Two agents who go through all five phases, and then wait at the final gate, ``rounds`` times."""
    final = say("submission", f"FINAL: {json.dumps(ANSWER)}")
    middle = [say("execution", "APPROVE: my share is done"), say("review", "APPROVE: checked")]
    plan = say("plan", "PROPOSE: split it\nASSIGN analyst: the cache\nASSIGN critic: the handlers")
    scripts = {
        "analyst": [say("plan", "READY: I read the cache"), plan, *middle, *[final] * rounds],
        "critic": [
            say("plan", "READY: I read the handlers"),
            say("plan", "APPROVE: a fair split"),
            *middle,
            *[say("submission", "APPROVE: that is it")] * rounds,
        ],
    }
    return team(scripts=scripts, protocol={"human_approval": {"P5_SUBMIT": True}})


def start(config, arguments=""):
    """The source of a cell that starts ``config`` as ``session``."""
    return f"session = Team.from_dict({config!r}, demo=True).start({arguments})\n"
