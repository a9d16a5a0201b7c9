"""What importing the package adds to torch's own import. The target is under 100 ms."""

import os
import subprocess
import sys

# A forked child has torch already, so each round times this package alone.
_SERVER = """
import os, sys, torch
for _ in sys.stdin:
    if os.fork() == 0:
        import alista_fast
        print(flush=True)
        os._exit(0)
    if os.wait()[1]:
        break
"""


def test_import_after_torch(benchmark):
    # As after `pip install`, the bytecode is compiled already: the warm-up round writes it.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", _SERVER], env=environment, **pipes) as server:

        def import_once():
            server.stdin.write(b"\n")
            assert server.stdout.readline() == b"\n"

        benchmark.group, benchmark.extra_info["role"] = "import, after torch", "ours"
        benchmark.pedantic(import_once, rounds=9, warmup_rounds=1)
