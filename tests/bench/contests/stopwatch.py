"""Measures a stretch of a contestant's process, and what it asked of the mock meanwhile."""

import json
import os
import re
import resource
import sys
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

URL, KEY = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]


def play(script, **options):
    """Have the mock follow one of scripts.py from its start."""
    _post("/script", {"script": script, **options})


@contextmanager
def stopwatch(script, **options):
    """Gives a dict, which is filled in when the block ends. CPU time is that of all threads."""
    play(script, **options)
    measured = {}
    wall, cpu = time.perf_counter(), time.process_time()
    yield measured
    measured.update(wall=time.perf_counter() - wall, cpu=time.process_time() - cpu, megabytes=_peak() / 1e6)
    measured.update(_post("/tally", {}))


def _peak():
    if sys.platform == "linux":  # There, getrusage starts from the parent's size.
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _post(path, body):
    connection = HTTPConnection(urlsplit(URL).netloc)
    connection.request("POST", path, json.dumps(body))
    answer = json.load(connection.getresponse())
    connection.close()
    return answer
