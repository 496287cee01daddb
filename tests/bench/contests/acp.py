"""Independent typed runs, one straight after another, on the real claude-agent-acp."""

import shutil

from auggie_sdk import Auggie
from auggie_sdk.acp import ClaudeCodeACPClient
from tests.bench.contests.stopwatch import stopwatch


def runs(contestant, count):
    if contestant == "Augury":
        agent = Auggie(model="claude-code")
    else:
        agent = Auggie(acp_client=ClaudeCodeACPClient(adapter_path=shutil.which("claude-agent-acp")))
    seconds = []
    with agent:
        for number in range(1, count + 1):
            with stopwatch("echo") as measured:
                answer = agent.run(f"Repeat the number {number}", return_type=int)
            assert answer == number
            seconds.append(measured["wall"])
    return {"seconds": seconds}
