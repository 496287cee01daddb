"""The mock model's process. It prints its address, and serves until its input closes.

``POST /script`` chooses one of scripts.py, and ``POST /tally`` tells what has been asked since.
"""

import json
import sys
import time

from tests.bench.scripts import SCRIPTS
from tests.support.mock_model import MockModel, Raw


class Stage:
    def begin(self, request):
        options = dict(request.body)
        name = options.pop("script")
        self.script = SCRIPTS[name](**options)
        # Writing each body out again would slow the mock where speed is what is measured.
        self.counts_characters = name in ("protocol", "busy")
        self.calls = self.characters = 0
        self.started = time.process_time()
        return Raw({})

    def reply(self, body):
        self.calls += 1
        if self.counts_characters:
            self.characters += len(json.dumps(body, ensure_ascii=False, separators=(",", ":")))
        return self.script(body)

    def tally(self, request):
        cpu = time.process_time() - self.started
        return Raw({"calls": self.calls, "characters": self.characters, "mock_cpu": cpu})


if __name__ == "__main__":
    stage = Stage()
    with MockModel(reply=stage.reply, record=False) as mock:
        mock.routes |= {"/script": stage.begin, "/tally": stage.tally}
        print(mock.origin, flush=True)
        sys.stdin.read()
