"""What the compilers made of the kernels. These reuse the build's objects if they are fresh."""

import re
import subprocess
import sys

import pytest

from buildtools.cuda import find_nvcc
from buildtools.extension import add_cpu_kernels, add_cuda_kernels
from buildtools.graph import ROOT, Graph, log_of

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files and /proc")


def test_nvcc_spills_no_register():
    nvcc = find_nvcc() or pytest.skip("needs nvcc")
    graph = Graph("spills")
    objects = add_cuda_kernels(graph, nvcc)
    graph.run()
    report = "".join(log_of(output).read_text() for output in objects)
    kernels = re.findall(
        r"entry function '(\S+)' for '(\S+)'.*?(\d+) bytes spill stores, (\d+) bytes spill loads",
        report,
        re.DOTALL,
    )
    assert len(kernels) == report.count("entry function") > 0
    assert [kernel for kernel in kernels if kernel[2:] != ("0", "0")] == []


@linux_only
def test_instruction_sets_share_no_code():
    # The linker keeps one copy of a weak symbol, and may give AVX-512 code to any processor.
    graph = Graph("symbols")
    objects = add_cpu_kernels(graph)
    graph.run()
    for output in objects:
        command = ["nm", "--extern-only", "--defined-only", "--demangle", ROOT / output]
        symbols = subprocess.check_output(command, text=True).splitlines()
        # The one exception is data: a pointer to the routine that unwinds exceptions.
        symbols = [line for line in symbols if not line.endswith("DW.ref.__gxx_personality_v0")]
        own = f" T alista::{output.parts[2]}::"
        assert symbols
        assert [line for line in symbols if own not in line] == []


@linux_only
def test_the_extension_shares_torchs_openmp_runtime():
    script = """
import pathlib, re, torch
def runtimes():
    return set(re.findall(r"\\S+/lib[gi]?omp\\S*", pathlib.Path("/proc/self/maps").read_text()))
before = runtimes()
import alista_fast._C
print(*runtimes() - before, end="")
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == ""
