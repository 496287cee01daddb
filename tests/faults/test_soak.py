import asyncio
import os
import threading
from contextlib import ExitStack

import ipywidgets

from tests.faults import gauges, soak


def test_two_rounds_of_the_soak_end_with_values_and_named_errors():
    sent, outcomes, samples, _ = soak.soak(seconds=0)
    assert len(sent) > 6
    assert outcomes["script"]["arun: value"] and outcomes["kernel"]["row: value"]
    assert [sample["tasks"] for sample in samples["script"]] == [0, 0]


async def test_a_leak_of_each_kind_fails_the_soak(capsys):
    def status(samples):
        return soak.report({}, {"script": {}}, {"script": samples}, cores=0)

    before, over = gauges.measure(), threading.Event()
    assert status([before] * 5) == 0
    with ExitStack() as leaks:
        leaks.callback(over.set)
        leaks.callback(asyncio.create_task(asyncio.Event().wait()).cancel)
        held = [b"x" * 2**26, *([] for _ in range(50_000))]
        for _ in range(30):
            threading.Thread(target=over.wait).start()
            leaks.enter_context(open(os.devnull))
            leaks.callback(ipywidgets.HTML().close)
        assert status([before] * 4 + [gauges.measure()]) == 1
        del held
    verdict = capsys.readouterr().out.splitlines()[-1]
    assert all(f"{name} in the script" in verdict for name in gauges.SLACK), verdict
