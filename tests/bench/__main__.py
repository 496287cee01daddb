"""Measure Augury beside its peers, on a mock model. Tables go to stdout, and progress to stderr."""

import argparse
import os
import platform
import signal
import sys
import time
import traceback

import pytest

from tests.bench.arena import open_arena
from tests.bench.benchmarks import BENCHMARKS
from tests.bench.report import tables


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; default: all")
    parser.add_argument("--quick", action="store_true", help="small sizes, at which no target is judged")
    given = parser.parse_args(argv)
    if unknown := [name for name in given.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]!r}. Choose from {', '.join(BENCHMARKS)}.")

    started, load = time.monotonic(), os.getloadavg()[0]
    figures, missing = [], []
    with open_arena(rounds=1 if given.quick else 3) as arena:
        for name in given.names or BENCHMARKS:
            try:
                figures += BENCHMARKS[name](arena, given.quick)
            except (pytest.skip.Exception, pytest.fail.Exception) as need:
                missing.append(f"`{name}` did not run: {need}.")
            except Exception:
                traceback.print_exc()
                missing.append(f"`{name}` failed.")
    conditions = (
        f"One {'quick ' * given.quick}run of {time.monotonic() - started:.0f} s: {platform.system()} "
        f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, "
        f"load average {load:.1f} at the start."
    )
    print(*filter(None, [conditions, tables(figures, judged=not given.quick), *missing]), sep="\n\n")
    return 1 if missing else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the contestant is ended too.
    sys.exit(main())
