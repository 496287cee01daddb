"""The tools as a team's agents meet them, with approval switched on."""

import queue

import pytest

from augury_core import Team
from augury_core.events import ToolFinished
from tests.support.mock_model import MockModel, Say


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with MockModel(reply=lambda body: "ok") as model:
        for name, value in model.environment().items():
            monkeypatch.setenv(name, value)

        def start(*calls, tools=None, **options):
            model.queue(Say(calls=list(calls)))
            team = Team.from_dict({"agents": [{"id": "a", "model": "openai:mock"}], "tools": tools or {}})
            return team.start("Go", background=True, **options)

        yield start


def statuses(session):
    session.wait(30)
    return [event.status for event in session.log.read() if isinstance(event, ToolFinished)]


def test_with_no_human_the_ordinary_runs_the_dangerous_is_denied_and_a_refusal_is_an_event(start, tmp_path):
    writes = [("write_file", {"path": path, "content": "x"}) for path in ("notes", ".envrc", "../outside")]
    with start(*writes, ("run_command", {"command": "cat notes"})) as session:
        assert statuses(session) == ["completed", "denied", "refused", "completed"]
    assert [file.name for file in tmp_path.iterdir()] == ["notes"]


def test_a_yes_does_not_cover_a_path_that_was_redirected_while_it_waited(start, tmp_path):
    asked, tools = queue.Queue(), {"approval": {"file_write": "require"}}
    with start(
        ("write_file", {"path": "notes", "content": "x"}), tools=tools, on_request=asked.put
    ) as session:
        request = asked.get(timeout=30)
        (tmp_path / "notes").symlink_to("conftest.py")
        request.approve()
        assert statuses(session) == ["pending_approval", "refused"]
    assert not (tmp_path / "conftest.py").exists()


@pytest.mark.parametrize(("meanwhile", "status", "left"), [("a", "completed", "x"), ("b", "refused", "b")])
def test_a_yes_covers_only_the_text_that_the_diff_showed(start, tmp_path, meanwhile, status, left):
    asked, tools, notes = queue.Queue(), {"approval": {"file_write": "require"}}, tmp_path / "notes"
    notes.write_text("a")
    with start(
        ("write_file", {"path": "notes", "content": "x"}), tools=tools, on_request=asked.put
    ) as session:
        request = asked.get(timeout=30)
        notes.write_text(meanwhile)
        request.approve()
        assert statuses(session) == ["pending_approval", status]
    assert notes.read_text() == left
