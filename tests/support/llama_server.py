"""llama.cpp's own server on loopback: both wire formats, as someone else has implemented them."""

import subprocess
import sys
from contextlib import contextmanager

KEY = "llama-test-key-0123456789"
CONTEXT_TOKENS = 2048


@contextmanager
def serving(gguf):
    """Gives the server's origin. It ends with its stdin."""
    command = [sys.executable, __file__, gguf]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        try:
            yield next(line.strip() for line in child.stdout if line.startswith("http://"))
        finally:
            child.kill()


if __name__ == "__main__":
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path, params.n_ctx, params.n_parallel = sys.argv[1], CONTEXT_TOKENS, 1
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [KEY]
    params.ui, params.warmup, params.verbosity = False, False, 1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 2
    params.cpuparams.poll = params.cpuparams_batch.poll = 0
    server = xllamacpp.Server(params)
    print(server.listening_address, flush=True)
    sys.stdin.read()
