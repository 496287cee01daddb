"""Runs each contestant in a fresh process, with a scratch home, against one mock in another process."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from tests.bench.peers import python_for
from tests.support.mock_model import KEY

ROOT = Path(__file__).parents[2]
_QUIET_PEERS = {"LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true", "PYDANTIC_AI_NO_BANNER": "1"}


class ContestError(Exception):
    """A contestant failed or gave a wrong result."""


@dataclass(frozen=True)
class Arena:
    origin: str
    scratch: Path
    rounds: int = 1

    def new_home(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def race(self, contest, contestants, **arguments):
        """The median run of each contestant."""
        return self.medians([partial(self.run, contest, name, **arguments) for name in contestants])

    def medians(self, entries):
        """The run of median CPU time for each entry. They take turns, so a slow minute hits them alike."""
        rounds = [[entry() for entry in entries] for _ in range(self.rounds)]
        return [sorted(runs, key=lambda run: run.cpu)[len(runs) // 2] for runs in zip(*rounds, strict=True)]

    def run(self, contest, contestant, *, home=None, environment=None, **arguments):
        """What the function ``contest``, such as "typed.calls", measures for ``contestant``."""
        print(f"{contest}: {contestant} {arguments or ''}", file=sys.stderr)
        words = ["-m", "tests.bench.contests", contest, contestant, json.dumps(arguments)]
        output = self.python(contestant, words, home, environment)
        return SimpleNamespace(contestant=contestant, **json.loads(output.splitlines()[-1]))

    def python(self, contestant, words, home=None, environment=None):
        """The output of the contestant's interpreter. It inherits no key, and the mock is its proxy."""
        home = home or self.new_home()
        variables = {
            "PATH": os.defpath,
            "HOME": str(home),
            "PYTHONPATH": str(ROOT),
            "OPENAI_BASE_URL": f"{self.origin}/v1",
            "OPENAI_API_KEY": KEY,
            "HTTPS_PROXY": self.origin,
            **_QUIET_PEERS,
            **(environment or {}),
        }
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            command = [python_for(contestant), *words]
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors}
            process = subprocess.Popen(command, cwd=home, env=variables, start_new_session=True, **streams)
            try:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(900)
            finally:
                # An agent that a contestant leaves behind would slow the next one.
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            output.seek(0)
            errors.seek(0)
            if code := process.wait():
                raise ContestError(f"{contestant} ended with code {code}:\n{errors.read()[-3000:]}")
            return output.read()


@contextmanager
def open_arena(rounds=1):
    command = [sys.executable, "-m", "tests.bench.model"]
    with (
        tempfile.TemporaryDirectory(prefix="augury-bench-") as scratch,
        subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as mock,
    ):
        yield Arena(mock.stdout.readline().strip(), Path(scratch), rounds)
