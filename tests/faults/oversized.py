"""Input far past each limit. ``python -m tests.faults.oversized CASE`` tries one, and prints the refusal."""

import resource
import shlex
import sys
import zlib
from pathlib import Path

from augury_core import Auggie, Team
from augury_core.errors import AugmentError
from tests.support.mock_model import MockModel, Raw, Say

MEMORY_BYTES = 512 * 2**20
CPU_SECONDS = 15
MB = 2**20
CASES = {}


def past(variable):
    def register(case):
        CASES[case.__name__] = f"AUGURY_MAX_{variable}"
        return case

    return register


def _run(reply, wire="openai", return_type=list, **arguments):
    with MockModel(reply=reply, record=False) as mock:
        Auggie(**mock.options(wire)).run("Go.", return_type, **arguments)


def _gigabyte(start, content_type):
    """A compressed response of a megabyte, which unpacks to twice the memory that there is."""
    packer = zlib.compressobj(wbits=31)
    head = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
    block = packer.compress(b"x" * MB) + packer.flush(zlib.Z_FULL_FLUSH)
    return Raw(head + block * 1024, headers={"content-encoding": "gzip", "content-type": content_type})


@past("TEAM_FILE_BYTES")
def team_file_of_four_gigabytes():
    with Path("team.yaml").open("wb") as sparse:
        sparse.truncate(4096 * MB)
    Team.load("team.yaml")


@past("TEAM_FILE_BYTES")
def aliases_that_expand_to_terabytes():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 13)]
    Team.from_yaml("\n".join(["a0: &a0 text", *levels]))


@past("TEAM_FILE_BYTES")
def mapping_that_shares_its_parts():
    shared = ["text"]
    for _ in range(12):
        shared = [shared] * 10
    Team.from_dict({"agents": [{"id": "a", "backend": {"type": "local", "params": {"p": shared}}}]})


@past("TEAM_FILE_DEPTH")
def team_file_of_open_brackets():
    Team.from_yaml("agents: " + "[" * 1_000_000)


@past("AGENTS")
def twenty_thousand_agents():
    Team.from_dict({"agents": [{"id": f"a{n}"} for n in range(20_000)]})


@past("MESSAGE_BYTES")
def message_of_a_hundred_megabytes():
    agent = {"id": "a", "backend": {"type": "fake", "script": ["Hello."]}}
    Team.from_dict({"agents": [agent]}, demo=True).create().send("x" * 100 * MB)


@past("MESSAGE_BYTES")
def message_from_an_agent():
    create = ("create_thread", {"name": "notes", "participants": ["a"]})
    send = ("send_message", {"thread": "notes", "content": "x" * 10 * MB})
    with MockModel(Say(calls=[create, send], piece=MB), "Done.") as mock:
        agent = {"id": "a", "backend": {"type": "openai", "model": "mock", "base_url": mock.url}}
        Team.from_dict({"agents": [agent]}).run("Go.")
        print(mock.requests[-1].body["messages"][-1]["content"])


@past("MESSAGE_BYTES")
def result_of_a_function():
    def dump() -> str:
        return "x" * 100 * MB

    with MockModel(Say(calls=[("dump", {})]), "1") as mock:
        Auggie(**mock.options()).run("Go.", int, functions=[dump])
        print(mock.requests[-1].body["messages"][-1]["content"])


@past("REPLY_BYTES")
def body_that_unpacks_to_a_gigabyte():
    _run(_gigabyte(b'{"choices": "', "application/json"))


@past("REPLY_BYTES")
def event_that_unpacks_to_a_gigabyte():
    _run(_gigabyte(b'data: {"type": "', "text/event-stream"), "anthropic")


@past("REPLY_BYTES")
def stream_of_many_small_events():
    _run(Say("x" * 24 * MB, piece=MB // 2))


@past("ACP_LINE_BYTES")
def line_without_an_end():
    agent = shlex.join([sys.executable, "-S", "-c", "while True: print(end='x' * 65536)"])
    with Auggie(model=f"acp:{agent}") as client:
        client.run("Go.")


@past("VALUE_DEPTH")
def value_a_million_levels_deep():
    _run(Say("[" * 1_000_000 + "]" * 1_000_000, piece=MB))


@past("FUNCTION_ROUNDS")
def model_that_calls_for_ever():
    def again() -> str:
        return "Call me again."

    _run(Say(calls=[("again", {})]), functions=[again])


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    try:
        globals()[sys.argv[1]]()
    except AugmentError as error:
        print(error)
