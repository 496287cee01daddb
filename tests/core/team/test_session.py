import asyncio
import threading
from dataclasses import dataclass

import pytest

from augury_core import AuthenticationError, Team, TeamFileError, ValidationError
from augury_core.events import MessageSent, TurnEnded
from augury_core.tools.arguments import tool
from tests.support.mock_model import MockModel, Raw, Say
from tests.support.teams import Desk, call, gated, light_scripts, on_mock, say, scripted, speaker, told


@dataclass
class Report:
    cause: str
    size: int


def test_a_full_round_passes_every_phase_and_returns_the_typed_answer():
    def script(first):
        return [
            say("plan", "READY:"),
            say("plan", "PROPOSE: halves" if first else "APPROVE:"),
            say("execution", "APPROVE:"),
            say("review", "APPROVE:"),
            say("submission", 'FINAL: {"cause": "cache", "size": 3}' if first else "APPROVE:"),
        ]

    session = scripted({"a": script(True), "b": script(False)}, protocol={}).start(return_type=Report)
    result = session.wait()
    assert (result.value, result.reason, session.phase) == (Report("cache", 3), "completed", "COMPLETED")
    assert result.text == '{"cause": "cache", "size": 3}'
    phases = list(dict.fromkeys(session.transcript().phase))
    assert phases == ["P1_EXPLORE", "P2_SPLIT", "P3_EXECUTE", "P4_REVIEW", "P5_SUBMIT"]


def test_a_final_that_does_not_fit_the_type_is_refused_with_the_reason():
    scripts = light_scripts('{"cause": "cache", "size": "big"}')
    scripts["a"].append(say("submission", 'FINAL: {"cause": "cache", "size": 3}'))
    scripts["b"].insert(1, "Waiting.")
    session = scripted(scripts, protocol={"mode": "light"}).start(return_type=Report)
    assert session.wait().value == Report("cache", 3)
    (refusal,) = session.tool_calls().query("status == 'refused'").result
    assert "size" in refusal


def test_scripted_agents_need_demo_mode_and_are_labelled():
    with pytest.raises(TeamFileError, match="demo=True"):
        Team.from_dict({"agents": [{"id": "a", "backend": {"type": "fake", "script": ["hi"]}}]})
    session = scripted({"a": ["hi"]}).start()
    session.wait()
    assert "scripted" in repr(session)
    assert list(session.usage().model) == ["scripted"]


def test_a_real_team_needs_a_task_and_its_key(augury_home):
    with pytest.raises(ValidationError, match="no task"):
        Team.from_dict({"agents": [{"id": "a", "model": "openai:x"}]}).start()
    with pytest.raises(AuthenticationError, match="OPENAI_API_KEY"):
        Team.from_dict({"agents": [{"id": "a", "model": "openai:x"}]}).start("Go")
    assert not (augury_home / "sessions").exists()


def test_free_form_agents_park_after_one_reply_and_wake_for_mail():
    opening = {
        "tool_calls": [
            *call("create_thread", name="hunt", participants=["a"])["tool_calls"],
            *say("$thread:0", "It is 43")["tool_calls"],
        ]
    }
    session = scripted({"a": ["Searching.", "43, then.", "never said"], "b": [opening, "Told."]}).start()
    result = session.wait()
    assert (result.reason, result.text, session.phase) == ("idle", "Told.", None)
    assert told(session, "a") == ["(augury) Begin.", "[hunt] b: It is 43"]


def test_a_humans_message_reaches_only_who_is_named_and_starts_a_new_turn():
    session = scripted({"agent-1": ["1", "again 1"], "agent-10": ["10", "again 10"]}).start()
    session.wait()
    session.send("@Agent-10, check the units")
    assert session.wait().text == "again 10"
    assert len(told(session, "agent-1")) == 1
    with pytest.raises(ValidationError, match="Agents: agent-1, agent-10"):
        session.send("@agent-2 hello")
    with pytest.raises(ValidationError, match="empty"):
        session.send("  ")


def test_a_message_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setenv("AUGURY_MAX_MESSAGE_BYTES", "50")
    session = scripted({"a": [say("human", "é" * 26)]}).start()
    session.wait()
    assert "AUGURY_MAX_MESSAGE_BYTES" in session.tool_calls().result[0]
    with pytest.raises(ValidationError, match="AUGURY_MAX_MESSAGE_BYTES"):
        session.send("x" * 51)


def test_a_message_after_the_end_starts_a_light_round_with_memory():
    first, second = light_scripts("42"), light_scripts("43")
    session = scripted({name: first[name] + second[name] for name in "ab"}, protocol={"mode": "light"}).start(
        "Guess"
    )
    assert session.wait().value == "42"
    session.send("Add one")
    assert session.wait().value == "43"
    assert "Add one" in told(session, "b")[2]
    assert session.snapshot().task == "Guess"


def test_bad_calls_are_tool_results_that_say_what_is_valid():
    broken = [("send_message", "{not json"), ("send_message", {"thread": "x", "content": "hi"}), ("fly", {})]
    broken.append(("send_message", {"thread": "human", "content": "hi", "mentions": ["zed"]}))
    with MockModel(Say(calls=broken), "Sorry.") as mock:
        session = on_mock(mock, "a").start()
        assert session.wait().text == "Sorry."
    results = list(session.tool_calls().result)
    assert "JSON" in results[0]
    assert "Threads: human" in results[1]
    assert "send_message" in results[2]
    assert "Valid: a, human" in results[3]


def test_an_agent_whose_calls_never_work_is_parked():
    with MockModel(reply=lambda body: Say(calls=[("fly", {})])) as mock:
        assert on_mock(mock, "a").run().reason == "stalled"
    assert len(mock.requests) == 10


def test_read_resource_pages_through_a_thread():
    talk = [say("human", f"note {number}") for number in range(35)]
    reads = [call("read_resource"), call("read_resource", thread="human", before=5)]
    session = scripted({"a": talk + reads}).start()
    session.wait()
    latest, earlier = session.tool_calls().result[-2:]
    assert "before=5" in latest and "note 34" in latest and "note 4\n" not in latest
    assert earlier.count("note") == 5


def test_agents_call_their_models_at_the_same_time():
    gate = threading.Event()
    with MockModel(reply=lambda body: Say("done", gate=gate)) as mock:
        session = on_mock(mock, *"abc").start()
        mock.wait_for(3)
        assert [agent.state for agent in session.snapshot().agents] == ["working"] * 3
        gate.set()
        result = session.wait()
    assert (result.usage.input_tokens, result.usage.output_tokens) == (30, 15)


def chatter(body):
    return Say(calls=[("send_message", {"thread": "human", "content": "more"})])


def test_max_steps_is_never_overshot_and_resume_gives_as_many_again():
    with MockModel(reply=chatter) as mock:
        session = on_mock(mock, *"abcde", max_steps=7).start()
        assert (session.wait().reason, len(mock.requests)) == ("max_steps", 7)
        session.resume()
        assert (session.wait().value, len(mock.requests)) == (None, 14)


@pytest.mark.parametrize(("usage", "tokens"), [((10, 0, 5), 40), (None, 1700)])
def test_a_token_budget_ends_the_turn_even_where_usage_is_unknown(usage, tokens):
    """A call with a team's tools has about 2,700 characters."""
    with MockModel(reply=lambda body: Say(calls=chatter(body).calls, usage=usage)) as mock:
        assert on_mock(mock, "a", budget={"tokens": tokens}).run().reason == "budget"
    assert len(mock.requests) == 3


def test_a_time_budget_ends_the_turn_in_mid_call():
    with MockModel(Say("never", gate=threading.Event())) as mock:
        result = on_mock(mock, "a", budget={"seconds": 0.2}).run()
    assert (result.reason, "budget.seconds" in result.detail) == ("budget", True)


def test_a_wait_that_times_out_leaves_the_session_running_and_stop_cancels_the_call():
    with MockModel(Say("never", gate=threading.Event()), "Second try.") as mock:
        session = on_mock(mock, "a").start()
        mock.wait_for(1)
        with pytest.raises(TimeoutError):
            session.wait(timeout=0.01)
        assert session.snapshot().running
        session.stop()
        assert session.result.reason == "stopped"
        assert mock.disconnected.wait(30)
        session.resume()
        assert session.wait().text == "Second try."


def test_one_agents_failure_is_told_to_the_rest():
    with MockModel(
        reply=lambda body: Raw(status=401, body=b"no") if speaker(body) == "b" else "Fine."
    ) as mock:
        session = on_mock(mock, "a", "b").start()
        assert session.wait().reason == "idle"
    assert [agent.state for agent in session.snapshot().agents] == ["parked", "failed"]
    assert "b failed" in "".join(told(session, "a"))


def test_when_all_fail_the_reason_is_error_and_resume_tries_again():
    with MockModel(Raw(status=404, body=b"no such model"), "Back.") as mock:
        session = on_mock(mock, "a").start()
        result = session.wait()
        assert (result.reason, result.value, "no such model" in result.detail) == ("error", None, True)
        session.resume()
        assert session.wait().text == "Back."


def test_functions_serve_the_team_or_one_agent_off_the_loop():
    def where() -> str:
        return threading.current_thread().name

    async def double(n: int) -> int:
        return n * 2

    script = [call("where"), call("double", n="21")]
    session = scripted({"a": script, "b": script}).start(functions={"*": [where], "b": [double]})
    session.wait()
    calls = session.tool_calls()
    assert list(calls.status) == ["completed", "completed", "failed", "completed"]
    assert (calls.result[3], calls.result[0] == "augury") == ("42", False)
    with pytest.raises(ValidationError, match="no agent"):
        scripted({"a": script}).start(functions={"z": [where]})


def test_a_slow_or_raising_subscriber_neither_stalls_nor_ends_a_session():
    session, stuck, seen = (
        scripted(light_scripts(), protocol={"mode": "light"}).create(),
        threading.Event(),
        [],
    )
    session.subscribe(lambda event: stuck.wait())
    session.subscribe(lambda event: 1 / 0)
    session.subscribe(seen.append)
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        session.resume()
        assert session.wait().reason == "completed"
    stuck.set()
    assert [event.seq for event in seen if event.stored] == list(range(2, session.log.seq + 1))


def test_a_late_subscriber_gets_the_past_and_the_rest_once_each():
    desk, seen, done = Desk(), [], threading.Event()
    session = gated().start(on_request=desk)
    request = desk.next()
    session.subscribe(
        lambda event: (seen.append(event.seq), isinstance(event, TurnEnded) and done.set()), after=0
    )
    request.approve()
    assert done.wait(30)
    assert seen == list(range(1, session.log.seq + 1))


async def test_a_session_lives_on_the_running_loop_unless_it_is_in_the_background():
    async def which() -> bool:
        return asyncio.get_running_loop() is here

    here, heard = asyncio.get_running_loop(), []

    async def listen(event):
        if isinstance(event, MessageSent):
            heard.append(event.content)

    for background, expected in ((False, "true"), (True, "false")):
        session = scripted({"a": [call("which"), say("human", "hi")]}).create(
            functions=[which], background=background
        )
        session.subscribe(listen)
        session.resume()
        await session
        assert session.tool_calls().result[0].lower() == expected
    assert heard == ["hi", "hi"]


def test_a_loop_that_shuts_down_ends_the_turn_with_a_reason():
    desk = Desk()

    async def main():
        session = gated().start(on_request=desk)
        return session, await asyncio.to_thread(desk.next)

    # Not asyncio.run, which nest_asyncio2 replaces with one that keeps its loop.
    session, request = asyncio.runners.run(main())
    assert session.result.reason == "stopped"
    request.approve()
    assert session.wait().reason == "completed"


def test_the_overview_names_the_root_what_runs_unasked_and_the_bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with MockModel() as mock:
        tools = {"approval": {"shell": "require"}, "web": {"enabled": False}}
        session = on_mock(mock, *"abc", protocol={}, tools=tools).create()
    assert session.overview == [
        f"Root: {tmp_path}",
        "Runs unasked: reading files, ordinary writes",
        "Benched: c",
    ]


def test_the_overview_names_the_users_functions_that_run_unasked():
    def refund(order: int) -> None: ...

    asking = tool("drop_table", "Drop a table.", lambda table: None, table=str)
    with MockModel() as mock:
        session = on_mock(mock, "a", "b").create(functions={"a": [refund, asking]})
    first, second = session.overview[1:]
    assert first.startswith("Runs unasked for a") and first.endswith("web requests, refund()")
    assert "refund" not in second
