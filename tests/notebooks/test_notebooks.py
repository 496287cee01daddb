"""What nbval does not check of the notebooks: that they are fit to ship, and that its check can fail."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import nbformat
import pytest
import yaml

from augury_cli import demo

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "notebooks"
NOTEBOOKS = [*sorted(FOLDER.glob("*.ipynb")), ROOT / "binder/welcome.ipynb"]


def code(path):
    return [cell.source for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_small_has_no_widgets_and_says_what_answers(path):
    text = path.read_text(encoding="utf-8")
    assert len(text) < 150_000
    assert "application/vnd.jupyter.widget" not in text
    assert re.search(
        r"\*\*[^*]*(scripted|recording|real model)", "".join(json.loads(text)["cells"][0]["source"])
    )


def test_no_notebook_or_recording_holds_a_path_of_the_machine_that_made_it():
    for path in [*NOTEBOOKS, *FOLDER.glob("recordings/*")]:
        assert not re.search(r"/(home|Users|root|tmp|work|var)/", path.read_text(encoding="utf-8")), path


def test_the_readme_lists_every_notebook():
    listed = re.findall(r"\]\((.+?\.ipynb)\)", (FOLDER / "README.md").read_text(encoding="utf-8"))
    assert listed == sorted(path.name for path in FOLDER.glob("*.ipynb"))


def test_the_starter_runs_live_and_has_the_jobs_of_the_demo():
    cells = code(FOLDER / "01-start-here.ipynb")
    assert not any("replay" in cell for cell in cells)

    defined = {"__name__": __name__}
    for cell in cells:
        if "@dataclass" in cell:
            exec(cell, defined)
    assert defined["report"] == demo.REPORT
    for kind in (demo.Incident, demo.Ticket):
        ours, theirs = ([(f.name, f.type) for f in fields(each)] for each in (defined[kind.__name__], kind))
        assert ours == theirs

    (cell,) = [cell for cell in cells if cell.startswith("%%augury team")]
    team = yaml.safe_load(cell.partition("\n")[2].replace("{report}", demo.REPORT))
    assert {agent["id"]: agent["role_custom"] for agent in team.pop("agents")} == demo.ROLES
    assert team == demo.TEAM


def test_nbval_fails_on_a_changed_output_and_on_a_prompt_that_is_not_recorded(tmp_path):
    shutil.copytree(FOLDER / "recordings", tmp_path / "recordings")
    name = "02-typed-answers.ipynb"
    notebook = nbformat.read(FOLDER / name, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    (total,) = [cell for cell in cells if "prices" in cell.source]
    total.outputs[0].data["text/plain"] += "0"
    (sender,) = [cell for cell in cells if "Who wrote" in cell.source]
    sender.source = sender.source.replace("Who wrote", "Who sent")
    nbformat.write(notebook, tmp_path / name)

    command = [
        sys.executable,
        "-m",
        "pytest",
        "-n0",
        "-c",
        ROOT / "pyproject.toml",
        "--rootdir",
        tmp_path,
        name,
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert "2 failed" in done.stdout, done.stdout + done.stderr
    assert "mismatch 'text/plain'" in done.stdout
    assert "has no recording of" in done.stdout
