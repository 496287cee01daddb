import asyncio
import threading
from unittest.mock import MagicMock

import pytest

from auggie_sdk import Auggie
from auggie_sdk.acp import ACPClient, AuggieACPClient
from augury_core.errors import AugmentCLIError, ModelTimeoutError
from tests.support.acp_scripted import ScriptedAgent, alive, result


def tagged(value):
    return f"<augment-agent-result>{value}</augment-agent-result>"


class Scripted(ACPClient):
    def __init__(self, *replies):
        self.replies, self.calls, self.messages, self.running = list(replies), [], [], False

    @property
    def is_running(self):
        return self.running

    def start(self):
        self.calls.append("start")
        self.running = True

    def stop(self):
        self.calls.append("stop")
        self.running = False

    def clear_context(self):
        self.calls.append("clear")

    def send_message(self, message, timeout=30.0):
        self.calls.append("send")
        self.messages.append(message)
        reply = self.replies.pop(0)
        return reply() if callable(reply) else reply


def test_each_bare_run_clears_the_context_and_closing_stops_the_client():
    client = Scripted(tagged(1), tagged(2))
    with Auggie(acp_client=client) as agent:
        assert [agent.run("one", int), agent.run("two", int)] == [1, 2]
    assert client.calls == ["start", "clear", "send", "clear", "send", "stop"]


def test_a_session_sends_only_what_is_new_and_is_restated_on_return():
    client = Scripted(*map(tagged, (101, 102, 103, 104)))
    agent = Auggie(acp_client=client)
    for name, prompt in [("a", "apple"), ("a", "apricot"), ("b", "banana"), ("a", "avocado")]:
        with agent.session(name):
            agent.run(prompt, int)
    assert client.calls == ["start", "clear", "send", "send", "clear", "send", "clear", "send"]
    assert "apple" not in client.messages[1] + client.messages[2]
    assert all(word in client.messages[3] for word in ("apple", "101", "apricot", "102", "avocado"))
    assert "banana" not in client.messages[3]


def test_functions_are_described_once_and_their_results_and_errors_go_back():
    def halve(number: int) -> float:
        """Divide by two."""
        return number / 2

    calls = '<function-call>{"name": "halve", "arguments": {"number": %s}}</function-call>'
    client = Scripted(calls % 7 + calls % '"x"', tagged(3.5))
    assert Auggie(acp_client=client, system="Be brief.").run("Halve 7", float, functions=[halve]) == 3.5
    first, second = client.messages
    assert all(part in first for part in ("Be brief.", "Divide by two.", "Halve 7", '"number"'))
    assert '<function-result name="halve">\n3.5' in second
    assert '<function-error name="halve">' in second
    assert "Divide by two." not in second


def test_a_prompt_is_never_taken_for_one_of_the_agents_commands():
    client = Scripted(tagged(1))
    Auggie(acp_client=client).run("/logout", int)
    assert "/logout" in client.messages[0]
    assert not client.messages[0].startswith("/")


def test_a_late_answer_never_reaches_the_next_run():
    release = threading.Event()
    client = Scripted(lambda: release.wait() and tagged(1), tagged(2))
    agent = Auggie(acp_client=client)
    with agent.session():
        with pytest.raises(ModelTimeoutError):
            agent.run("slow", int, timeout=0.3)
        release.set()
        assert agent.run("quick", int) == 2
    assert client.calls == ["start", "clear", "send", "clear", "send"]


async def test_exchanges_take_turns_off_the_event_loop():
    loop, inside = asyncio.get_running_loop(), threading.Lock()

    def reply():
        assert inside.acquire(blocking=False)
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result(30)
        inside.release()
        return tagged(1)

    agent = Auggie(acp_client=Scripted(*[reply] * 8))
    assert await asyncio.gather(*(agent.arun(f"run {n}", int) for n in range(8))) == [1] * 8


@pytest.mark.parametrize(
    ("effect", "raised"),
    [
        (TimeoutError(), ModelTimeoutError),
        (KeyError("x"), KeyError),
        ([None], AugmentCLIError),
        ([], AugmentCLIError),
    ],
)
def test_a_mocks_failure_is_raised(effect, raised):
    client = MagicMock(spec=ACPClient)
    client.send_message.side_effect = effect
    with pytest.raises(raised):
        Auggie(acp_client=client).run("hello", timeout=7)
    assert client.send_message.call_args.args[1] == 7.0


def test_a_real_client_can_be_injected(tmp_path):
    peer = ScriptedAgent(tmp_path, [result(1)], [result(2)])
    with Auggie(acp_client=AuggieACPClient(cli_path=peer.path)) as agent:
        assert [agent.run("one", int), agent.run("two", int)] == [1, 2]
    assert len(set(peer.prompted_sessions)) == 2
    assert len(peer.pids) == 1
    assert not alive(peer.pids)


def test_the_limit_on_a_reply_counts_bytes(monkeypatch):
    monkeypatch.setenv("AUGURY_MAX_REPLY_BYTES", "1000")
    with pytest.raises(AugmentCLIError, match="AUGURY_MAX_REPLY_BYTES"):
        Auggie(acp_client=Scripted("€" * 400)).run("hello")
