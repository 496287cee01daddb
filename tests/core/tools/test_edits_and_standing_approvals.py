"""Edited calls, remembered yeses and read-only agents, alone and in a team. The models are scripted."""

import json
from functools import partial

import pandas as pd
import pytest

from augury_core import (
    Auggie,
    AugmentParseError,
    Reply,
    Session,
    Team,
    ToolCall,
    ValidationError,
    needs_approval,
    replay,
    tool,
)
from augury_core.approval.typed_answers import decides, revoke, settle
from tests.support.acp_scripted import ScriptedAgent, ask, execute, result
from tests.support.teams import Desk, told


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "repo").mkdir()
    monkeypatch.chdir(tmp_path / "repo")
    return tmp_path / "repo"


def obedient(request):
    """Makes the call that the prompt spells after ``CALL``, and then repeats what it was told."""
    if request.results or "CALL " not in request.prompt:
        return json.dumps({"result": request.results[-1].text}) if request.answer else "ok"
    name, arguments = json.JSONDecoder().raw_decode(request.prompt.rpartition("CALL ")[2])[0]
    return Reply(tool_calls=[ToolCall("1", name, arguments)])


def order(name, /, **arguments):
    return f"CALL {json.dumps([name, arguments])}"


def team(**agent):
    tools = {"approval": {"shell": "require", "file_write": "require"}}
    return Team.from_dict({"agents": [{"id": "a", "model": obedient, **agent}], "tools": tools})


class Alone:
    def __init__(self, **options):
        self.functions = options.pop("functions", None)
        self.owner, self.heard = Auggie(".", obedient, approval="require", **options), ""

    def do(self, prompt):
        self.heard = self.owner.run(prompt, str, functions=self.functions)
        return self.owner.tool_calls().iloc[-1]


class InATeam:
    def __init__(self, **options):
        self.owner = team().start("Hello", **options)
        self.owner.wait(60)

    def do(self, prompt):
        self.owner.send(prompt)
        self.owner.wait(60)
        self.heard = told(self.owner, "a")[-1]
        return self.owner.tool_calls().iloc[-1]


both = pytest.mark.parametrize("kind", [Alone, InATeam])


@both
def test_an_edited_call_runs_in_place_of_the_agents_and_everyone_is_told(kind, folder):
    def edit(request):
        assert (request.tool, request.arguments) == ("write_file", {"path": "a", "content": "1"})
        request.approve(arguments=request.arguments | {"path": "b"})

    work = kind(on_request=edit)
    call = work.do(order("write_file", path="a", content="1"))
    assert [path.name for path in folder.iterdir()] == ["b"]
    assert (call.status, json.loads(call.arguments)["path"]) == ("completed", "b")
    assert "edited" in work.heard and '"path": "b"' in work.heard


@both
@pytest.mark.parametrize(("edit", "status"), [({"path": "../b", "content": ""}, "refused"), ({}, "failed")])
def test_an_edited_call_is_checked_again(kind, folder, edit, status):
    work = kind(on_request=lambda request: request.approve(arguments=edit))
    assert work.do(order("write_file", path="a", content="1")).status == status
    assert [path.name for path in folder.parent.rglob("*")] == ["repo"]


@both
def test_a_remembered_yes_covers_exactly_that_call_until_it_is_revoked(kind):
    asked = []

    def answer(request):
        asked.append(request.arguments["command"])
        request.approve(remember=True) if len(asked) == 1 else request.deny()

    work = kind(on_request=answer)
    statuses = [
        work.do(order("run_command", command=c)).status for c in ("echo a", "echo a", "echo a; echo b")
    ]
    assert (statuses, asked) == (["completed", "completed", "denied"], ["echo a", "echo a; echo b"])
    (standing,) = work.owner.standing_approvals
    assert (standing.tool, standing.arguments) == ("run_command", {"command": "echo a"})
    assert [standing.revoke(), standing.revoke(), work.owner.standing_approvals] == [True, False, []]
    assert work.do(order("run_command", command="echo a")).status == "denied"
    assert work.owner.events().event.tolist().count("ApprovalRevoked") == 1


def test_a_remembered_write_is_asked_for_again_once_its_path_leads_somewhere_dangerous(folder):
    answers = iter([partial(settle, "always"), partial(settle, "deny")])
    work = Alone(on_request=lambda request: next(answers)(request))
    append = order("append_file", path="log", content="x")
    assert [work.do(append).status, work.do(append).status] == ["completed", "completed"]
    (folder / "log").rename("conftest.py")
    (folder / "log").symlink_to("conftest.py")
    assert work.do(append).status == "denied"


def test_an_edit_and_a_remembered_yes_outlast_a_restart_and_not_a_fork(folder, tmp_path):
    desk, again = Desk(), partial(Session.open, models={"a": obedient})
    with team().start(order("run_command", command="touch a"), background=True, on_request=desk) as session:
        desk.next()
    with again(session.id) as session:
        assert session.pending[0].approve(arguments={"command": "touch b"}, remember=True)
        session.wait(60)
    assert [path.name for path in folder.iterdir()] == ["b"]
    with again(session.id) as session:
        session.send(order("run_command", command="touch b"))
        session.wait(60)
        assert session.tool_calls().status.tolist() == ["completed", "completed"]
        assert session.fork().standing_approvals == []
    assert revoke("", Session.open(session.id).standing_approvals) == '1. run_command {"command": "touch b"}'
    assert revoke("1", Session.open(session.id).standing_approvals) == "No approval stands."
    assert again(session.id).standing_approvals == []
    again(session.id).export(page := tmp_path / "session.html")
    assert "edited and always allowed" in page.read_text() and "Approval revoked" in page.read_text()


def test_a_yes_in_a_recording_allows_nothing(tmp_path):
    for expected in (1, 0):
        replay("on", tmp_path / "recording.jsonl")
        work = Alone(on_request=lambda request: request.approve(remember=True))
        work.do(order("run_command", command="echo a"))
        assert len(work.owner.standing_approvals) == expected


def test_a_remembered_yes_also_answers_the_same_call_that_already_waits():
    def answer(request):
        if len(waiting := agent.pending) == 3:
            waiting[0].approve(remember=True)

    agent = Auggie(".", obedient, approval="require", on_request=answer)
    rows = pd.DataFrame({"prompt": [f"{n} {order('run_command', command='echo a')}" for n in range(3)]})
    assert agent.map(rows, "{prompt}", str).result.tolist() == ["exit code 0\na"] * 3
    assert len(agent.standing_approvals) == 1


def test_a_bad_edit_is_an_error_and_the_request_stays_open():
    desk = Desk()
    with team().start(order("run_command", command="echo a"), background=True, on_request=desk) as session:
        request = desk.next()
        for bad in ("ls", {"command": object()}):
            with pytest.raises(ValidationError, match="dict of JSON data"):
                request.approve(arguments=bad)
        assert session.pending == [request] and decides("3", request)


def deploy(version: int, target: str = "stage") -> str:
    return f"Deployed {version} to {target}."


@both
@pytest.mark.parametrize(
    "function",
    [
        needs_approval(deploy),
        partial(needs_approval(deploy), target="stage"),
        needs_approval(partial(deploy, target="stage")),
        needs_approval(tool("deploy", "Deploy.", deploy, version=int)),
    ],
)
def test_needs_approval_puts_a_function_behind_a_request(kind, function):
    answers = iter(
        [lambda request: request.deny(), lambda request: request.approve(arguments={"version": 2})]
    )
    work = kind(on_request=lambda request: next(answers)(request), functions=[function])
    assert work.do(order("deploy", version=1)).status == "denied"
    assert work.do(order("deploy", version=1)).result.endswith("Deployed 2 to stage.")
    assert needs_approval(deploy)(3) == "Deployed 3 to stage."


def test_a_read_only_agent_has_no_tool_that_writes():
    with (
        Auggie(".", obedient, read_only=True) as agent,
        team(tools={"read_only": True}).start("Hi") as session,
    ):
        agent.run(order("read_file", path="a"), str)
        session.wait(60)
        for owner in (agent, session):
            names = {each["name"] for each in owner.request(owner.usage().step[0]).tools}
            assert "read_file" in names and not names & {
                "write_file",
                "append_file",
                "edit_file",
                "run_command",
            }
        assert session.overview[1] == "Runs unasked: reading files, all web requests"


def test_a_read_only_acp_agent_may_read_and_nothing_else(tmp_path):
    edit = {"kind": "edit", "title": "Edit", "rawInput": {"path": "a"}}
    asks = [ask({"kind": "read", "title": "Read"}), ask(edit), ask(execute("ls")), ask({"title": "New"})]
    peer = ScriptedAgent(tmp_path, [*asks, result(1)])
    with Auggie(".", peer.model, read_only=True, approval="off") as agent:
        agent.run("Go", int)
    assert peer.outcomes == ["id-allow_once", *["id-reject_once"] * 3]


def test_an_acp_agents_call_can_be_remembered_and_not_edited(tmp_path):
    errors = []

    def answer(request):
        with pytest.raises(ValidationError, match="cannot be edited") as error:
            request.approve(arguments={"command": "ls"})
        errors.append(error)
        request.approve(remember=True)

    peer = ScriptedAgent(tmp_path, [ask(execute("rm -rf x")), ask(execute("rm -rf x")), result(1)])
    with Auggie(".", peer.model, on_request=answer) as agent:
        agent.run("Go", int)
    assert (peer.outcomes, len(errors)) == (["id-allow_once"] * 2, 1)


def test_the_rounds_of_calls_are_an_argument_of_the_agent_and_of_a_run():
    made = []
    agent = Auggie(model=lambda request: Reply(tool_calls=[ToolCall("1", "more")]), max_function_rounds=2)

    def more():
        made.append(1)

    for options, total in (({}, 2), ({"max_function_rounds": 25}, 27)):
        with pytest.raises(AugmentParseError, match="max_function_rounds="):
            agent.run("Go", functions=[more], **options)
        assert len(made) == total
    mapped = agent.map(pd.DataFrame({"n": [1]}), "{n}", functions=[more], max_function_rounds=1)
    assert "max_function_rounds=" in mapped.error[0] and len(made) == 28
    with pytest.raises(ValidationError, match="max_function_rounds"):
        agent.run("Go", max_function_rounds=0)
