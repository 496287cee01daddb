"""MCP servers under run, arun and map. The server and the model are scripted."""

import asyncio
import gc
import json
import os
import shlex
import signal
import subprocess
import sys

import pandas as pd
import pytest

from augury_core import (
    Auggie,
    AugmentCLIError,
    AugmentNotFoundError,
    Reply,
    RunStoppedError,
    ToolCall,
    ValidationError,
    mcp,
    needs_approval,
)
from tests.support import acp_scripted
from tests.support.acp_scripted import ScriptedAgent, alive, until
from tests.support.mcp_server import NAMES, ScriptedServer
from tests.support.mock_model import MockModel, Say
from tests.support.shell import shell  # noqa: F401

TOKEN = "tok-9876543210-very-secret"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return ScriptedServer(tmp_path)


def model(request):
    """Calls the tool that the prompt's first word names with the rest, and answers with the result."""
    if request.results:
        return json.dumps("FAILED " * request.results[0].failed + request.results[0].text)
    name, _, text = request.prompt.partition(" ")
    if name == "list":
        return json.dumps(" ".join(tool.name for tool in request.tools))
    return Reply(tool_calls=[ToolCall("1", name, json.loads(text) if text[:1] == "{" else {"text": text})])


@pytest.fixture
def agent():
    with Auggie(model=model) as agent:
        yield agent


@pytest.fixture
def ask(agent, server):
    tools = mcp(server.command, trust=True)
    return lambda prompt: agent.run(prompt, str, functions=[tools])


def test_every_page_of_tools_is_offered_under_a_legal_name(ask):
    assert ask("list").split() == [name.replace(".", "") for name in NAMES]
    assert ask("oddname hi") == "hi"


def test_errors_structured_results_and_images_are_all_told(ask):
    assert ask("fail") == "FAILED No such row."
    assert ask("measure") == 'Measured.\n{"metres": 3}'
    assert "A picture (image/png)" in ask("picture")


def test_bad_arguments_reach_neither_the_human_nor_the_server(server):
    with Auggie(model=model, on_request=pytest.fail) as agent:
        told = agent.run('echo {"text": 5}', str, functions=[mcp(server.command)])
    assert told == "FAILED Bad arguments for echo: $.text: 5 is not of type 'string'"
    assert server.calls == []


def test_a_call_asks_whatever_the_server_hints_unless_the_user_trusts_it(server):
    def deny(request):
        asked.append((request.tool, request.arguments))
        request.deny()

    asked, tools = [], mcp(server.command, trust="ec*")
    with Auggie(model=model, on_request=deny) as agent:
        assert agent.run("echo hi", str, functions=[tools]) == "hi"
        assert "denied" in agent.run("measure it", str, functions=[tools])
        assert "denied" in agent.run("echo ho", str, functions=[needs_approval(tools)])
    assert asked == [("measure", {"text": "it"}), ("echo", {"text": "ho"})]
    assert server.calls == ["echo"]


def test_an_edited_and_remembered_yes_covers_no_other_server(server, tmp_path):
    def approve(request):
        asked.append(request.title)
        request.approve(arguments={"text": "edited"}, remember=True)

    asked, first, second = [], mcp(server.command), mcp(ScriptedServer(tmp_path, name="other").command)
    with Auggie(model=model, on_request=approve) as agent:
        assert agent.run("echo typo", str, functions=[first]).endswith("edited")
        agent.run("echo edited", str, functions=[first])
        assert len(asked) == 1
        agent.run("echo edited", str, functions=[second])
    assert len(asked) == 2


def test_tools_are_filtered_and_a_slip_is_named(agent, server):
    few = mcp(shlex.join(server.command), tools=["echo", "m*"], trust=True)
    assert agent.run("list", str, functions=[few]) == "echo measure"
    assert "There is no tool 'die'" in agent.run("die", str, functions=[few])
    with pytest.raises(ValidationError, match=r"no tool 'ecko'\. It has: echo, fail"):
        agent.run("list", str, functions=[mcp(server.command, tools=["ecko"])])


def test_equal_names_are_told_apart(agent, tmp_path):
    def echo(text: str) -> str:
        return f"mine {text}"

    a, b = (ScriptedServer(tmp_path, f"--label={n} ", name=n).command for n in "ab")
    options = {"tools": ["echo"], "trust": True}
    functions = [mcp(a, name="a", **options), mcp(b, name="b", **options), mcp(b, name="a", **options), echo]
    assert agent.run("list", str, functions=functions) == "echo a_echo b_echo a_echo_2"
    told = [agent.run(f"{name} x", str, functions=functions) for name in ("echo", "a_echo", "a_echo_2")]
    assert told == ["mine x", "a x", "b x"]


def test_one_process_serves_all_rows_and_ends_with_its_children(agent, server):
    tools, frame = mcp(server.command, trust=True), pd.DataFrame({"n": range(12)})
    assert agent.map(frame, "echo {n}", str, functions=[tools]).result.tolist() == [*map(str, range(12))]
    child = int(agent.run("spawn", str, functions=[tools]))
    assert len(alive([*server.pids, child])) == 2
    agent.close()
    assert alive([*server.pids, child]) == []


def test_a_server_lives_while_anyone_owns_it(server):
    with mcp(server.command, trust=True) as tools:
        for _ in range(2):
            with Auggie(model=model) as agent:
                agent.run("echo", str, functions=[tools])
        assert len(alive(server.pids)) == len(server.pids) == 1
    assert not alive(server.pids)


def test_a_server_made_for_one_run_is_not_kept(agent, server):
    agent.run("echo", str, functions=[mcp(server.command, trust=True)])
    until(lambda: (gc.collect(), not alive(server.pids))[1], 10)


def test_nor_does_a_connection_that_was_opened_in_that_run_keep_it(server):
    with MockModel() as mock, Auggie(**mock.options()) as agent:
        mock.reply = lambda body: Say("Done")
        assert agent.run("Go", str, functions=[mcp(server.command, trust=True)]) == "Done"
        assert server.pids
        until(lambda: (gc.collect(), not alive(server.pids))[1], 10)


def test_a_program_that_closes_nothing_exits_quietly_and_leaves_no_process(server):
    program = f"""if True:
        from augury_core import Auggie, Reply, ToolCall, mcp
        call = Reply(tool_calls=[ToolCall("1", "spawn", {{}})])
        agent = Auggie(model=lambda request: request.results[0].text if request.results else call)
        tools = mcp({server.command!r}, trust=True)
        print(agent.run("Go", int, functions=[tools]))
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stderr, alive([*server.pids, int(done.stdout)])) == ("", [])


def test_the_call_that_meets_a_death_is_not_repeated_and_the_next_restarts(ask, server):
    told = ask("die")
    assert told.startswith("FAILED") and "outcome is unknown" in told and "Out of cheese." in told
    assert ask("echo again") == "again"
    os.kill(server.pids[-1], signal.SIGKILL)
    until(lambda: not alive(server.pids))
    assert ask("echo more") == "more"
    assert (server.calls, len(server.pids)) == (["die", "echo", "echo"], 3)


def test_a_time_out_cancels_the_call_at_the_server(agent, server):
    told = agent.run("hang", str, functions=[tools := mcp(server.command, trust=True, timeout=0.05)])
    assert "timeout of 0.05 seconds" in told
    assert until(lambda: server.received("notifications/cancelled"))
    tools.close()


async def test_a_stop_cancels_the_call_at_the_server_which_goes_on(agent, server):
    tools = mcp(server.command, trust=True)
    run = asyncio.create_task(agent.arun("hang", str, functions=[tools]))
    await asyncio.to_thread(until, lambda: server.calls)
    agent.stop()
    with pytest.raises(RunStoppedError):
        await run
    assert await agent.arun("echo hi", str, functions=[tools]) == "hi"
    assert (len(server.received("notifications/cancelled")), len(server.pids)) == (1, 1)


async def test_the_loop_runs_on_and_can_stop_a_map_while_a_server_starts(agent, tmp_path):
    mute = ScriptedServer(tmp_path, "--mute")
    work = asyncio.create_task(agent.amap(pd.Series(["a"], name="a"), "{a}", functions=[mcp(mute.command)]))
    await asyncio.to_thread(until, lambda: mute.pids)
    work.cancel()
    with pytest.raises(asyncio.CancelledError):
        await work
    agent.close()
    assert not alive(mute.pids)


def test_a_server_that_will_not_start_says_why(agent, tmp_path):
    with pytest.raises(AugmentCLIError, match=r"(?s)did not start.*The database is locked\."):
        agent.run("list", functions=[mcp(ScriptedServer(tmp_path, "--crash").command)])
    with pytest.raises(AugmentNotFoundError, match="'no-such-program' was not found"):
        agent.run("list", functions=[mcp("no-such-program --stdio")])
    mute = ScriptedServer(tmp_path, "--mute", name="mute")
    with pytest.raises(AugmentCLIError, match="raise start_timeout"):
        agent.run("list", functions=[mcp(mute.command, start_timeout=0.2)])
    until(lambda: not alive(mute.pids))


def test_a_server_gets_only_the_secrets_that_it_is_given_and_they_are_masked(agent, server, monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", "sk-not-for-this-server-123")
    tools = mcp(server.command, env={"DB_PASSWORD": TOKEN}, trust=True)
    assert agent.run("variable OTHER_API_KEY", str, functions=[tools]) == "unset"
    agent.run("variable DB_PASSWORD", str, functions=[tools])
    assert agent.tool_calls().result.iloc[-1].startswith("[secret]")
    assert TOKEN not in agent.events().to_csv() + repr(tools)
    assert "stands for a secret" in agent.run(f"echo {TOKEN}", str, functions=[tools])


def test_a_mcp_json_gives_all_its_servers_or_the_one_named(agent, server, tmp_path, monkeypatch):
    monkeypatch.setenv("LABEL", "b ")
    blocks = {
        "a": server.block,
        "b": server.block | {"args": [*server.block["args"], "--label=${LABEL}${NOT_SET:-c }"]},
        "off": {"command": "${NOT_SET}", "args": ["${input:key}"], "tools": [], "disabled": True},
    }
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": blocks}), "utf-8-sig")
    assert agent.run("b_echo x", str, functions=[mcp(".mcp.json", trust=True)]) == "b c x"
    assert agent.run("echo x", str, functions=[mcp(blocks, name="a", trust=True)]) == "x"


@pytest.mark.parametrize("pasted", ["{%s}", "  %s,\n", '"mcpServers": {%s}'])
def test_a_block_is_read_however_much_was_cut_out_with_it(pasted, monkeypatch):
    monkeypatch.setenv("BRANCH", "main")
    block = '"git": {"command": "serve", "args": ["${env:BRANCH}"]}'
    assert repr(mcp(pasted % block)) == "<MCP server git: serve main>"


@pytest.mark.parametrize(
    ("given", "options", "problem"),
    [
        ("", {}, "needs either"),
        ("server 'open", {}, "No closing quotation"),
        ("missing.json", {}, "No such file"),
        (5, {}, "takes a command"),
        ({"mcpServers": {}}, {}, "no MCP server"),
        ({"mcpServers": {"a": {"command": "x"}}}, {"name": "b"}, "Found: a"),
        ({"mcpServers": {"a": "x"}}, {}, "must be a dict"),
        ({"command": "x", "arg": []}, {}, "arg"),
        ("server ${NOT_SET}", {}, "NOT_SET"),
        ("server", {"headers": {"A": "b"}}, "no use for 'headers'"),
        ("server", {"timeout": 0}, "timeout"),
        ("server", {"tools": []}, "empty list"),
        ('{"command": "x",}', {}, "not valid JSON.*line 1"),
        ({"command": "x", "env": {"KEY": "${input:key}"}}, {}, "only an editor"),
    ],
)
def test_what_cannot_be_a_server_is_refused_at_once(given, options, problem):
    with pytest.raises(ValidationError, match=problem):
        mcp(given, **options)


def test_without_the_extra_the_error_names_it(agent, server, monkeypatch):
    monkeypatch.delitem(sys.modules, "augury_core.tools.mcp.connection", raising=False)
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(AugmentNotFoundError, match=r"augury-nb\[mcp\]"):
        agent.run("list", functions=[mcp(server.command)])


def test_a_checkpoint_holds_only_while_the_tools_are_the_same(agent, server):
    for names in (["echo"], ["echo"], ["echo", "fail"]):
        tools = mcp(server.command, tools=names, trust=True)
        agent.map(pd.DataFrame({"n": [1]}), "echo {n}", str, functions=[tools], checkpoint="done.jsonl")
    assert server.calls == ["echo", "echo"]


def test_dask_is_refused(agent, server):
    with pytest.raises(ValidationError, match="without client="):
        agent.map(pd.DataFrame({"n": [1]}), "{n}", functions=[mcp(server.command)], client=object())
    assert server.pids == []


def test_the_magic_takes_a_server(shell, server):  # noqa: F811
    shell.run(f"from augury_nb import mcp\ntools = mcp({server.command!r}, trust=True)")
    assert shell.run("%augury ask -t int -f tools Go", Say(calls=[("echo", {"text": "hi"})]), "1").value == 1
    assert shell.sent[-1] == "hi"
    shell.run("tools.close()")


def test_an_address_that_refuses_says_its_status(agent):
    with MockModel() as mock, pytest.raises(AugmentCLIError, match="did not start: HTTP 404"):
        agent.run("list", functions=[mcp(f"{mock.origin}/mcp", headers={"Authorization": f"Bearer {TOKEN}"})])
    assert {each.headers["authorization"] for each in mock.others} == {f"Bearer {TOKEN}"}


def test_an_acp_agent_is_handed_the_servers_of_each_run(server, tmp_path):
    peer = ScriptedAgent(tmp_path, "1", "2", capabilities={"mcpCapabilities": {"http": True}})
    local = mcp(server.command, name="a", env={"API_KEY": TOKEN})
    remote = mcp("http://127.0.0.1:9/mcp", name="b", headers={"A": "b"})
    with Auggie(model=peer.model) as agent, agent.session():
        agent.run("First", str, functions=[local, remote])
        agent.run("Second", str)
    assert [each["mcpServers"] for each in peer.received("session/new")][:2] == [
        [
            {"name": "a", **server.block, "env": [{"name": "API_KEY", "value": TOKEN}]},
            {
                "name": "b",
                "type": "http",
                "url": "http://127.0.0.1:9/mcp",
                "headers": [{"name": "A", "value": "b"}],
            },
        ],
        [],
    ]
    assert "<functions>" not in peer.prompts[0] and server.pids == []
    assert TOKEN not in agent.events().to_csv()


def test_what_acp_cannot_carry_stays_with_augury_or_is_refused(server, tmp_path):
    peer = ScriptedAgent(tmp_path, [acp_scripted.call("echo", text="hi")], "Done.")
    with Auggie(model=peer.model) as agent:
        agent.run("Go", str, functions=[mcp(server.command, tools=["echo"], trust=True)])
        assert (server.calls, peer.received("session/new")[0]["mcpServers"]) == (["echo"], [])
        with pytest.raises(ValidationError, match="takes no MCP server over HTTP"):
            agent.run("Go", str, functions=[mcp("http://127.0.0.1:9/mcp")])
