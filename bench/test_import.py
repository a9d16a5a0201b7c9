"""What importing the package adds to torch's own import. The target is under 100 ms."""

import os
import subprocess
import sys

_IN_TWO_STEPS = "import torch; print(); input(); import alista_fast; print(); input()"


def test_import_after_torch(benchmark):
    # As after `pip install`, the bytecode is compiled already: the warm-up round writes it.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    command, children = [sys.executable, "-u", "-c", _IN_TWO_STEPS], []

    def import_torch():
        children.append(subprocess.Popen(command, env=environment, **pipes))
        children[-1].stdout.readline()

    def import_the_package():
        children[-1].stdin.write(b"\n")
        assert children[-1].stdout.readline() == b"\n"

    benchmark.group, benchmark.extra_info["role"] = "import, after torch", "ours"
    benchmark.pedantic(import_the_package, setup=import_torch, rounds=5, warmup_rounds=1)
    for child in children:
        child.communicate(b"\n")
