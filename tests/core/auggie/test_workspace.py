import asyncio
import threading

import pytest

from augury_core import Auggie, PermissionDeniedError, ValidationError
from augury_core.errors import RunStoppedError
from augury_core.runtime import frontend
from tests.support.mock_model import Say, last_text

WRITE = Say(calls=[("write_file", {"path": "a.txt", "content": "hi"})])


@pytest.fixture
def writer(mock, tmp_path):
    """An agent whose model writes one file."""
    mock.queue(WRITE, "done")
    return lambda **options: Auggie(tmp_path, **mock.options(), **options)


def offered(mock):
    return {tool["function"]["name"] for tool in mock.requests[-1].body.get("tools", ())}


def test_without_a_workspace_the_agent_has_no_tools(agent, mock, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mock.queue(WRITE, "done")
    agent.run("Go")
    assert not offered(mock)
    assert not list(tmp_path.iterdir())


def test_a_workspace_gives_files_and_shell_but_no_web(writer, mock, tmp_path):
    writer().run("Go")
    assert (tmp_path / "a.txt").read_text() == "hi"
    assert {"read_file", "run_command"} <= offered(mock)
    assert not {"fetch_url", "web_search"} & offered(mock)


def test_removed_tools_go_by_either_name(writer, mock, tmp_path):
    with pytest.warns(UserWarning, match="no effect for github-api. The workspace tools are run_command"):
        writer(removed_tools=["write_file", "launch-process", "github-api"]).run("Go")
    assert not {"write_file", "run_command"} & offered(mock)
    assert not (tmp_path / "a.txt").exists()


def test_with_no_human_a_call_is_denied_with_a_warning(writer, tmp_path):
    with pytest.warns(UserWarning, match='approval="off"'):
        writer(approval="require").run("Go")
    assert not (tmp_path / "a.txt").exists()


async def approve_later(request):
    await asyncio.sleep(0)
    request.approve()


@pytest.mark.parametrize("on_request", [lambda request: request.approve(), approve_later])
def test_on_request_approves(writer, tmp_path, on_request):
    writer(approval={"file_write": "require"}, on_request=on_request).run("Go")
    assert (tmp_path / "a.txt").exists()


def test_the_model_hears_why_it_was_denied(writer, mock, tmp_path):
    writer(approval="require", on_request=lambda request: request.deny("Not there.")).run("Go")
    assert "Not there." in last_text(mock.requests[1].body)
    assert not (tmp_path / "a.txt").exists()


@pytest.mark.parametrize("return_type", [None, int])
def test_silence_after_a_denial_is_a_denial(mock, tmp_path, return_type):
    mock.queue(WRITE, "")
    agent = Auggie(tmp_path, **mock.options(), approval="require", on_request=lambda request: request.deny())
    with pytest.raises(PermissionDeniedError):
        agent.run("Go", return_type)


def test_an_on_request_that_raises_denies(writer, tmp_path):
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        assert writer(approval="require", on_request=lambda request: 1 / 0).run("Go") == "done"
    assert not (tmp_path / "a.txt").exists()


def test_an_on_request_that_blocks_lets_the_request_expire(writer, mock):
    release = threading.Event()
    approval = {"file_write": "require", "ttl_seconds": 0.05}
    assert writer(approval=approval, on_request=lambda request: release.wait()).run("Go") == "done"
    release.set()
    assert "expired" in last_text(mock.requests[1].body)


def test_stop_withdraws_an_open_request(writer):
    seen = []
    agent = writer(approval="require", on_request=lambda request: (seen.extend(agent.pending), agent.stop()))
    with pytest.raises(RunStoppedError):
        agent.run("Go")
    assert [request.settled.outcome for request in seen] == ["cancelled"]
    assert agent.pending == []


@pytest.mark.parametrize("ttl", [{}, {"ttl_seconds": 100}])
def test_a_notebook_shows_the_request_which_expires_only_if_asked(writer, tmp_path, monkeypatch, ttl):
    expiry = []

    class Notebook(frontend.Frontend):
        def has_human(self):
            return True

        def attend(self, request):
            expiry.append(request.opened.expires)
            request.approve()

    monkeypatch.setattr(frontend, "current", Notebook)
    writer(approval={"file_write": "require", **ttl}).run("Go")
    assert (tmp_path / "a.txt").exists()
    assert [moment is not None for moment in expiry] == [bool(ttl)]


@pytest.mark.parametrize("approval", ["of", True, {"shel": "off"}, {"shell": "never"}])
def test_a_mistaken_policy_is_refused(approval):
    with pytest.raises(ValidationError, match="approval"):
        Auggie(approval=approval)


def test_approval_and_on_request_can_be_set_between_runs(writer, tmp_path):
    agent, asked = writer(), []
    agent.approval, agent.on_request = "require", lambda request: (asked.append(request.tool), request.deny())
    agent.run("Go")
    assert asked == ["write_file"] and not list(tmp_path.glob("*.txt"))
