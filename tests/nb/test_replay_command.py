import pandas as pd
import pytest

from augury_core import Auggie
from augury_core.runtime import frontend
from augury_core.store.recordings import RECORDER
from augury_nb.widgets.map_progress import MapView
from tests.support.mock_model import Say


def test_a_recorded_cell_replays_under_its_recorded_model(shell, monkeypatch):
    shell.run('%augury replay on "my runs.jsonl"  # beside the notebook')
    shell.run("%augury ask -t int Six times seven?", '{"result": 42}')
    monkeypatch.setenv("AUGURY_MODEL", "openai:another")
    said = shell.run("%augury replay only my runs.jsonl").printed
    assert said == "Runs that are recorded in my runs.jsonl are replayed.\n"
    outcome = shell.run("%augury ask -t int Six times seven?")
    assert (outcome.value, len(shell.mock.requests)) == (42, 1)
    assert outcome.printed.startswith("openai:mock (replayed)\n")


def test_save_records_what_has_already_run(shell, tmp_path):
    shell.run("%augury ask Hi", "Hello.")
    assert shell.run("%augury replay save kept.jsonl").printed == "Saved 1 recording to kept.jsonl.\n"
    assert "Hello." in (tmp_path / "kept.jsonl").read_text()


def test_an_override_from_outside_is_told_and_a_bad_mode_is_refused(shell, monkeypatch):
    monkeypatch.setenv("AUGURY_REPLAY", "off")
    assert shell.run("%augury replay on").printed == "Replay is off. AUGURY_REPLAY=off overrides on.\n"
    assert "on|only|refresh|off|save" in shell.attempt("%augury replay runs.jsonl").printed


def test_the_mode_is_told_once(shell):
    assert shell.run("%augury replay").printed == "Replay is off.\n"
    shell.run("%augury replay on")
    assert shell.run("%augury replay").printed.endswith("are replayed. The mode is on.\n")


def test_a_map_is_labelled_replayed_only_if_all_of_it_was(shell, monkeypatch):
    shown = []
    monkeypatch.setattr(frontend.Frontend, "attend", lambda self, progress: shown.append(progress))
    monkeypatch.setattr(frontend, "current", frontend.Frontend)
    shell.mock.reply = "1"
    for cells in ("a", "ab", "ab"):
        RECORDER.use("on")
        Auggie().map(pd.DataFrame({"x": list(cells)}), "{x}", int)
    assert [MapView(progress).text() for progress in shown[1:]] == [
        "openai:mock: 2 of 2 rows done, 1 replayed",
        "openai:mock (replayed): 2 of 2 rows done",
    ]


@pytest.mark.parametrize(
    "cell",
    [
        "%%augury --kernel x -m agent\nAdd one.",
        "%%augury team --kernel x --wait\ntask: Add\nagents: [{id: a}]\ntools: {approval: {bypass: true}}",
    ],
)
def test_replayed_python_is_said_not_to_have_run(shell, cell):
    shell.run("from augury_nb import Auggie; agent = Auggie(approval='off'); x = 1")
    shell.run("%augury replay on runs.jsonl")
    live = shell.run(cell, Say(calls=[("run_python", {"code": "y = x + 1"})]), "Done.", cell_id="a")
    assert shell.variables.pop("y") == 2 and "did not run" not in live.printed
    assert "replayed and did not run" in shell.run(cell, cell_id="a").printed
    assert "y" not in shell.variables
