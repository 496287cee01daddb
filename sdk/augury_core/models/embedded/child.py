"""The child process: fetches the model if it is missing, and serves it until the parent is gone.

Its job is one line of JSON on stdin. It reports in lines of JSON on stdout.
"""

import json
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from augury_core.errors import AugmentError, AugmentNotFoundError
from augury_core.models.embedded.cache import Weights


def main() -> None:
    job = json.loads(sys.stdin.readline())
    weights = Weights(**job["weights"])
    reports = os.dup(1)
    os.dup2(2, 1)  # Whatever a library prints is no report.
    cleanups: list[Callable[[], None]] = []

    def report(**fields: object) -> None:
        with suppress(OSError):
            os.write(reports, json.dumps(fields).encode() + b"\n")

    def exit_after(wait: Callable[[], object]) -> None:
        try:
            wait()
            for cleanup in cleanups:
                cleanup()
        finally:
            os._exit(0)

    for wait in (lambda: os.read(0, 1), _parent_gone):
        threading.Thread(target=exit_after, args=(wait,), daemon=True).start()
    try:
        if not os.path.exists(weights.path):
            from augury_core.models.embedded.download import Download

            download = Download(weights, lambda text, progress: report(text=text, progress=progress))
            cleanups.append(download.discard)
            download.run()
        server = _serve(weights.path, job["key"], job["context"], job["threads"])
    except AugmentError as error:
        report(error=type(error).__name__, text=error.message)
    else:
        report(address=server.listening_address)
        threading.Event().wait()


def _parent_gone() -> None:
    # A fork of the parent holds stdin open, so the end of stdin is not enough.
    parent = os.getppid()
    while os.getppid() == parent:
        time.sleep(1)


def _serve(path: str, key: str, context: int, threads: int) -> Any:
    try:
        import xllamacpp
    except ImportError as error:
        fix = (
            "Install libgomp1 (apt) or libgomp (dnf, conda)"
            if "gomp" in str(error)
            else "Reinstall xllamacpp"
        )
        raise AugmentNotFoundError(f"The embedded model's runtime does not load: {error}. {fix}.") from None

    params = xllamacpp.CommonParams()
    params.model.path = path
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [key]
    params.ui = params.endpoint_slots = params.warmup = params.prefill_assistant = False
    params.verbosity = 1
    params.n_ctx = context
    params.n_parallel = 1
    # A cancelled request ends only between batches.
    params.n_batch = params.n_ubatch = 128
    # Conversations that take turns swap their prefixes in and out of this cache.
    params.cache_ram_mib = 1024
    params.slot_prompt_similarity = 0
    for cpu in (params.cpuparams, params.cpuparams_batch):
        cpu.n_threads, cpu.poll = threads, 0
    return xllamacpp.Server(params)
