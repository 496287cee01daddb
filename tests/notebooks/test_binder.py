"""Binder's notebook, in a real kernel with a front end that clicks."""

import json
from pathlib import Path

import nbformat
import pytest

from tests.support.kernels import Kernel

ROOT = Path(__file__).parents[2]


@pytest.fixture
def opened():
    """The notebook that Binder's saved layout opens."""
    layout = json.loads((ROOT / "binder/workspace.json").read_text(encoding="utf-8"))["data"]
    current = layout["layout-restorer:data"]["main"]["current"]
    return nbformat.read(ROOT / layout[current]["data"]["path"], as_version=4)


def test_run_all_waits_at_a_gate_and_a_click_gives_the_typed_result(opened):
    with Kernel() as kernel:
        cells = [kernel.send(cell.source) for cell in opened.cells if cell.cell_type == "code"]
        kernel.click("Approve")
        assert all(kernel.finished(cell).ok for cell in cells)
        assert cells[-2].outputs[0]["text/plain"] == "Ticket(problem='Full disk', fix='Alert at 80%')"
