"""A notebook that is recorded in one process gives the same values in the next, with no model and no key."""

import os
import subprocess
import sys

import nbclient
import nbformat

from tests.support.kernels import Kernel
from tests.support.mock_model import MockModel, Say, last_text

SETUP = """\
import dataclasses, datetime, pandas as pd
@dataclasses.dataclass
class Due:
    day: datetime.date
df = pd.DataFrame({"text": ["a", "b", "a"]})
called = []
def add(a: int, b: int) -> int:
    called.append(a + b)
    return a + b
"""
CELLS = [
    "%%augury -t int -o total -f add\nAdd them.",
    "%%augury -s chat -o first\nHello.",
    "%%augury -s chat -o second\nAnd again.",
    "%%augury map df -t Due -o rows --no-dedupe\nWhen is {text}?",
    "%%augury team -o session --wait\ntask: Work\nagents: [{id: a}]",
]
REPORT = "print('=>', total, first, second, [str(d.date()) for d in rows.day], session.result.text)"


def counting_model():
    """No two answers are alike, so one that is asked again shows."""
    days = iter(range(1, 29))

    def reply(body):
        if last_text(body).startswith("Add them."):
            return Say(calls=[("add", {"a": 1, "b": 2})])
        if body["messages"][-1]["role"] == "tool":
            return "3"
        day = f"2030-01-{next(days):02}"
        return f'{{"day": "{day}"}}' if last_text(body).startswith("When") else f"Said on {day}."

    return MockModel(reply=reply)


def in_plain_ipython(cells, folder, environment):
    program = (
        "from IPython import InteractiveShell\nshell = InteractiveShell.instance()\n"
        f"for cell in {cells!r}: shell.run_cell(cell, store_history=True).raise_error()"
    )
    environment = {**os.environ, "IPYTHONDIR": str(folder), **environment}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout[done.stdout.index("=>") :]


def test_what_a_kernel_saved_replays_in_nbclient_and_in_plain_ipython(tmp_path):
    with counting_model() as mock:
        environment = {**mock.environment(), "AUGURY_MODEL": "openai:mock"}
        with Kernel(env=environment, cwd=tmp_path) as kernel:
            kernel.run("%load_ext augury_nb\n" + SETUP)
            for number in (0, 1, 2, 3, 4, 1, 2, 3, 4):  # The drafts of a cell that ran twice are not kept.
                kernel.run(CELLS[number], cell_id=f"cell-{number}")
            seen = kernel.run(REPORT).stdout
            assert "Saved 7 recordings" in kernel.run("%augury replay save runs.jsonl").stdout

    cells = [
        "%load_ext augury_nb\n%augury replay only runs.jsonl",
        SETUP,
        *CELLS,
        "assert not called",
        REPORT,
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=60)
    assert "".join(output.text for output in notebook.cells[-1].outputs) == seen
    assert in_plain_ipython(cells, tmp_path, {}) == seen


def test_what_plain_ipython_recorded_replays_in_a_kernel(tmp_path):
    cells = ["%load_ext augury_nb\n%augury replay on runs.jsonl", SETUP, *CELLS, REPORT]
    with counting_model() as mock:
        seen = in_plain_ipython(cells, tmp_path, {**mock.environment(), "AUGURY_MODEL": "openai:mock"})
    with Kernel(env={"AUGURY_REPLAY": "only"}, cwd=tmp_path) as kernel:
        ran = [kernel.run(cell, cell_id=f"cell-{number}") for number, cell in enumerate(cells)]
    assert ran[-1].stdout == seen
    assert "(replayed)" in ran[2].outputs[0]["text/plain"]
    assert "openai:mock (replayed)" in ran[5].html
