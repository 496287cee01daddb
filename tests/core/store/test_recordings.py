import re
import subprocess
import sys
import threading
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest

from augury_core import Auggie, AugmentParseError, ReplayError, Team
from augury_core.runtime import frontend
from augury_core.store import recordings
from tests.support.mock_model import KEY, Say, last_text

pytestmark = pytest.mark.usefixtures("restart")


@pytest.fixture
def cell(monkeypatch):
    """Begins the next run of a cell."""

    def run(cell_id=None):
        execution = object()
        monkeypatch.setattr(frontend.Frontend, "execution", lambda self: execution)
        monkeypatch.setattr(frontend.Frontend, "cell", lambda self: cell_id or execution)

    return run


@dataclass
class Price:
    amount: Decimal


def test_a_run_replays_on_another_machine_without_a_key_or_a_tool(mock, restart, colleague):
    calls = []

    def look_up() -> str:
        calls.append(1)
        return f"0.10, says {KEY}"

    mock.queue(Say(calls=[("look_up", {})]), '{"amount": 0.10000000000000000001}')
    restart("on")
    first = Auggie()
    value = first.run("Price?", Price, functions=[look_up])
    assert KEY not in Path(recordings.DEFAULT_FILE).read_text()
    colleague()
    second = Auggie()
    assert (
        second.run("Price?", Price, functions=[look_up]) == value == Price(Decimal("0.10000000000000000001"))
    )
    assert (len(mock.requests), calls) == (2, [1])
    assert next(second.log.read()).replayed
    assert second.usage().drop(columns="run").equals(first.usage().drop(columns="run"))


def test_changed_inputs_ask_again_or_under_only_fail_clearly(mock, restart):
    restart("on")
    assert Auggie(model="openai:mock").run("Q", int) == 1
    restart("only")
    for changed in (
        lambda: Auggie().run("Q2", int),
        lambda: Auggie().run("Q", float),
        lambda: Auggie(system="Be brief").run("Q", int),
        lambda: Auggie(model="openai:other").run("Q", int),
    ):
        with pytest.raises(ReplayError, match="no recording"):
            changed()
    restart("on")
    assert [Auggie().run("Q", int), Auggie().run("Q2", int)] == [1, 2]


def test_a_conversation_goes_on_live_from_its_replayed_part(mock, restart):
    restart("on")
    Auggie().run("First", int, session="s")
    restart("on")
    agent = Auggie()
    assert [agent.run(prompt, int, session="s") for prompt in ("First", "Second")] == [1, 2]
    assert [message["content"] for message in mock.requests[-1].body["messages"][-3:]] == [
        "First",
        "1",
        "Second",
    ]


def test_a_cell_run_again_gets_its_values_again_and_sampling_stays_sampling(mock, restart, cell):
    restart("on")
    for _ in range(2):
        cell()
        assert [Auggie().run("Roll", int) for _ in range(3)] == [1, 2, 3]


def test_refresh_replaces_and_a_failure_is_not_recorded(mock, restart):
    for mode in ("on", "refresh"):
        restart(mode)
        Auggie().run("Q", int)
    with pytest.raises(AugmentParseError):
        Auggie().run("Other", list[int], max_retries=0)
    assert len(Path(recordings.DEFAULT_FILE).read_text().splitlines()) == 1
    restart("only")
    assert Auggie().run("Q", int) == 2


def test_save_records_what_the_kernel_has_already_run(mock, restart, cell, colleague):
    def notebook():
        cell()
        table = Auggie().map(pd.DataFrame({"x": ["a", "b"]}), "Count {x}", int, concurrency=1)
        cell()
        return list(table.result), Team.from_dict({"agents": [{"id": "a"}]}).run("Go").text

    values = notebook()
    assert recordings.RECORDER.save() == 3
    colleague()
    assert notebook() == values == ([1, 2], "3")


def test_the_variable_wins_and_replay_is_off_unless_asked_for(mock, restart, monkeypatch):
    Auggie().run("Q", int)
    assert not Path(recordings.DEFAULT_FILE).exists()
    monkeypatch.setenv("AUGURY_REPLAY", "only")
    restart("off")
    with pytest.raises(ReplayError):
        Auggie().run("Q", int)


def test_a_team_replays_its_turns_and_forks_and_goes_live_where_they_differ(mock, restart, colleague):
    def notebook(follow_up):
        session = Team.from_dict({"agents": [{"id": "a"}]}).start("Go")
        texts = [session.wait().text]
        fork = session.fork()
        for each, text in ((session, "More"), (fork, follow_up)):
            each.send(text)
            texts.append(each.wait().text)
        return texts, session.snapshot().label, fork.snapshot().label

    restart("on")
    assert notebook("Less") == (["1", "2", "3"], "", "")
    restart("on")
    assert notebook("Other") == (["1", "2", "4"], "replayed", "")
    colleague()
    assert notebook("Less") == (["1", "2", "3"], "replayed", "replayed")
    with pytest.raises(ReplayError, match="'New'"):
        notebook("New")


@pytest.mark.parametrize(
    "change",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.rstrip(),
        lambda data: data + data[:150],
    ],
)
def test_a_recording_as_editors_and_crashes_leave_it_still_replays_and_grows(mock, restart, change):
    restart("on")
    Auggie().run("Q", int)
    path = Path(recordings.DEFAULT_FILE)
    path.write_bytes(change(path.read_bytes()))
    for mode in ("on", "only"):
        restart(mode)
        assert [Auggie().run("Q", int), Auggie().run("Q2", int)] == [1, 2]


@pytest.mark.parametrize(
    ("line", "cause"), [("<<<<<<< HEAD", "line 1"), ("[]", "line 1"), ('{"format": 3}', "format 3. Upgrade")]
)
def test_a_line_that_is_no_recording_is_named(restart, line, cause):
    Path(recordings.DEFAULT_FILE).write_text(line + "\n")
    with pytest.raises(ReplayError, match=cause):
        restart("on")


def test_save_keeps_what_each_cell_shows_now(mock, restart, cell):
    def run(*cells):
        return [cell(name) or Auggie().run("Roll", int) for name in cells]

    assert run("first", "second", "first") == [1, 2, 3]
    assert recordings.RECORDER.save() == 2
    restart("only")
    assert run("first", "second", "second", "first") == [3, 2, 2, 3]


def lines():
    return Path(recordings.DEFAULT_FILE).read_text().splitlines()


def mapped(cells, **options):
    return Auggie().map(pd.DataFrame({"x": list(cells)}), "{x}", int, **options)["result"].tolist()


def test_only_says_that_the_file_is_missing(mock, restart):
    restart("only")
    with pytest.raises(ReplayError, match="does not exist"):
        Auggie().run("Q", int)


def test_rows_from_a_checkpoint_are_recorded_once(mock, restart, colleague):
    assert mapped("ab", checkpoint="rows", concurrency=1) == [1, 2]
    for _ in range(2):
        restart("on")
        assert mapped("abc", checkpoint="rows") == [1, 2, 3]
        assert len(lines()) == 3
    Path("rows").unlink()
    colleague()
    assert mapped("abc", checkpoint="rows") == [1, 2, 3]


def test_the_recording_follows_the_checkpoint_where_they_differ(mock, restart):
    restart("on")
    assert mapped("a") == [1]
    for mode, checkpoint in (("off", "rows"), ("on", "rows"), ("only", None)):
        restart(mode)
        assert mapped("a", checkpoint=checkpoint) == [2]


def test_a_replayed_row_does_not_pass_for_another_models_in_a_checkpoint(mock, restart, monkeypatch):
    restart("on")
    mapped("a")
    monkeypatch.setenv("AUGURY_MODEL", "openai:other")
    for mode, value in (("on", 1), ("off", 2)):
        restart(mode)
        assert mapped("a", checkpoint="rows") == [value]


def test_equal_prompts_replay_in_their_own_rows(mock, restart):
    gate = threading.Event()
    mock.queue(Say("10", gate=gate), "20")
    mock.reply = lambda body: gate.set() or "30"
    restart("on")
    values = mapped("aaa", dedupe=False, concurrency=2)
    restart("only")
    assert mapped("aaa", dedupe=False) == values
    assert sorted(values) == [10, 20, 30]


def test_refresh_keeps_what_another_process_adds(mock, restart):
    restart("on")
    Auggie().run("Q", int)
    restart("refresh")
    other = "import augury_core as a; a.replay('on'); a.Auggie().run('Theirs', int)"
    subprocess.run([sys.executable, "-c", other], check=True)
    Auggie().run("Q", int)
    restart("only")
    assert [Auggie().run("Theirs", int), Auggie().run("Q", int), len(lines())] == [2, 3, 2]


def test_refreshing_a_map_rewrites_the_file_once_and_a_kill_leaves_the_new_answers(mock, restart):
    path, seen = Path(recordings.DEFAULT_FILE), []
    mock.reply = last_text
    restart("on")
    mapped(range(20))
    before = path.read_bytes()
    mock.reply = lambda body: seen.append(path.read_bytes()) or "-1"
    restart("refresh")
    mapped(range(20), concurrency=1)
    assert all(content.startswith(before) for content in seen)
    assert len(lines()) == 20
    path.write_bytes(seen[5])
    restart("only")
    assert mapped(range(20)) == [-1] * 5 + list(range(5, 20))


def test_a_budget_is_charged_for_a_recording_of_the_first_release_that_has_no_usage(restart, mock):
    def run():
        restart("on")
        return Auggie().map(["a" * 400, "b" * 400], "{value}", str, budget={"tokens": 50}, concurrency=1)

    mock.reply = Say("yes", usage=None)
    run()
    file = Path("augury-recording.jsonl")
    text, found = re.subn(r',"guessed_tokens":\d+', "", file.read_text())
    file.write_text(text)
    assert (found, run()["result"].notna().sum(), len(mock.requests)) == (1, 1, 1)
