import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from augury_core.errors import ContextOverflowError
from tests.support.mock_model import Say, all_text, error, last_text


@pytest.fixture(autouse=True)
def remembering(mock):
    """The model answers with every prompt that it can see."""
    mock.reply = lambda body: " ".join(m["content"] for m in body["messages"] if m["role"] == "user")


def test_a_bare_run_remembers_nothing_and_a_session_does(agent):
    agent.run("a")
    assert agent.session_id is None
    with agent.session() as session:
        assert session is agent
        assert agent.session_id
        assert [session.run("b"), session.run("c")] == ["b", "b c"]
    assert agent.session_id is None
    assert agent.run("d") == "d"
    with agent.session():
        assert agent.run("e") == "b c e"


def test_named_sessions_are_separate_and_can_be_returned_to(agent):
    with agent.session("one"):
        agent.run("a")
        with agent.session("two"):
            assert agent.run("b") == "b"
        assert (agent.session_id, agent.run("c")) == ("one", "a c")
    assert agent.run("d", session="two") == "b d"


def test_threads_keep_their_own_sessions(agent):
    both_inside = threading.Barrier(2)

    def talk(name):
        with agent.session(name):
            both_inside.wait()
            return [agent.run(name) for _ in range(3)][-1]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(talk, "ab")) == ["a a a", "b b b"]


async def test_runs_in_one_session_take_turns(agent):
    with agent.session():
        assert await asyncio.gather(*map(agent.arun, "abc")) == ["a", "a b", "a b c"]


def test_rewind_and_forget_drop_what_was_said(agent):
    for prompt in "abc":
        agent.run(prompt, session="s")
    assert agent.runs("s") == 3
    agent.rewind("s", 1)
    assert agent.run("d", session="s") == "a d"
    agent.forget()
    assert (agent.runs("s"), agent.run("e", session="s")) == (0, "e")


def test_a_function_may_run_the_agent_without_entering_the_session(agent, mock):
    def ask():
        return agent.run("inner")

    mock.queue("ok", Say(calls=[("ask", {})]))
    with agent.session():
        agent.run("a")
        assert agent.run("b", functions=[ask]) == "a b"
    assert last_text(mock.requests[-1].body) == "inner"


def test_an_interrupted_function_leaves_the_conversation_valid(agent, mock):
    def slow():
        raise KeyboardInterrupt

    mock.queue(Say(calls=[("slow", {}), ("slow", {})]))
    with agent.session():
        with pytest.raises(KeyboardInterrupt):
            agent.run("a", functions=[slow])
        agent.run("b")
    roles = [message["role"] for message in mock.requests[-1].body["messages"]]
    assert roles[-5:] == ["user", "assistant", "tool", "tool", "user"]


def reading_at_most(chars):
    too_long = error(400, "The maximum context length is exceeded.", code="context_length_exceeded")
    return lambda body: too_long if len(all_text(body)) > chars else "Noted."


def test_a_session_that_outgrows_the_model_goes_on_with_its_oldest_part_in_short(agent, mock, capsys):
    mock.reply = reading_at_most(8000)
    prompts = [f"Part {number}: {letter * 1000}" for number, letter in enumerate("abcdefghijkl")]
    for prompt in prompts:
        assert agent.run(prompt, session="long") == "Noted."
    sent = all_text(mock.requests[-1].body)
    assert prompts[-2] in sent and prompts[-1] in sent and prompts[0] not in sent
    assert "outgrew the model" in capsys.readouterr().err
    assert agent.runs("long") == 12

    agent.rewind("long", 2)
    agent.run("Go on.", session="long")
    sent = all_text(mock.requests[-1].body)
    assert prompts[0] in sent and prompts[1] in sent and "Part 2" not in sent


def test_a_prompt_that_can_never_fit_fails_and_costs_the_session_nothing(agent, mock):
    mock.reply = reading_at_most(8000)
    for letter in "abc":
        agent.run(letter * 2000, session="long")
    with pytest.raises(ContextOverflowError):
        agent.run("z" * 9000, session="long")
    agent.run("Go on.", session="long")
    assert "a" * 2000 in all_text(mock.requests[-1].body)
    assert agent.runs("long") == 4
