"""Work a script and a kernel against an unreliable mock, and fail if either hangs, errs or grows.

python -m tests.faults.soak [--minutes 10] [--seed 0]
"""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import psutil

from tests.faults import gauges, workload
from tests.faults.unreliable import Unreliable
from tests.support.kernels import Kernel
from tests.support.mock_model import MockModel

ROOT = Path(__file__).parents[2]
CORES = 0.4
LONGEST_ROUND = 120
SETUP = f"""\
import json, sys
sys.path.insert(0, {str(ROOT)!r})
from tests.faults.gauges import measure
from tests.faults.workload import *
"""


def soak(seconds, seed=0, *, rounds=2):
    """Run for at least that long and that many rounds. Returns the faults, the outcomes and the samples."""
    model, samples = Unreliable(seed), {"script": [], "kernel": []}
    with (
        tempfile.TemporaryDirectory() as home,
        MockModel(reply=model, record=False) as mock,
        patch.dict(os.environ, mock.environment(), AUGURY_HOME=home, AUGURY_REPLAY="off"),
        multiprocessing.get_context("spawn").Pool(1) as script,
        Kernel() as kernel,
    ):
        kernel.run("%load_ext augury_nb")
        kernel.run(f"{SETUP}chance.seed({seed})")
        started, used = time.monotonic(), _cpu_seconds()
        while len(samples["script"]) < rounds or time.monotonic() - started < seconds:
            in_script = script.apply_async(workload.script_round, [f"{seed} {len(samples['script'])}"])
            for number, source in enumerate(workload.NOTEBOOK_ROUND):
                cell = kernel.run(source, cell_id=f"cell-{number}")
                assert "Traceback" not in cell.stderr, cell.stderr
            outcomes = {"script": in_script.get(LONGEST_ROUND)}
            samples["script"].append(script.apply_async(gauges.measure).get(LONGEST_ROUND))
            report = kernel.run("forget_history()\nprint(json.dumps([measure(), outcomes]))")
            sample, outcomes["kernel"] = json.loads(report.stdout)
            samples["kernel"].append(sample)
            due = min((_cpu_seconds() - used) / CORES, seconds)
            time.sleep(max(0, started + due - time.monotonic()))
        assert kernel.updates, "No view was ever drawn."
        cores = (_cpu_seconds() - used) / (time.monotonic() - started)
    return model.sent, outcomes, samples, cores


def _cpu_seconds():
    total = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


def report(sent, outcomes, samples, cores):
    """Print the figures, and return the exit status."""
    print(f"{len(samples['script'])} rounds on {cores:.2f} cores. The mock sent {_listed(sent)}.")
    failures = []
    for place, taken in samples.items():
        print(f"\n{place}: {_listed(outcomes[place])}")
        for name, (early, late) in gauges.levels(taken).items():
            print(f"  {name:8} {early:>9,} -> {late:,}")
        failures += [f"{name} in the {place}" for name in gauges.grown(taken)]
    print(f"\nGrew: {', '.join(failures)}." if failures else "\nAll stayed flat.")
    return 1 if failures else 0


def _listed(counts):
    return ", ".join(f"{count:,} {name}" for name, count in Counter(counts).most_common())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    sys.exit(report(*soak(given.minutes * 60, given.seed)))
