"""The C++ compiler, and what it can do."""

import os
import platform
import shlex
import subprocess
import sys
import tempfile
from functools import cache

_AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mpopcnt"]
_AVX512 = ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mprefer-vector-width=512"]

INSTRUCTION_SETS: dict[str, list[str]] = {"simd128": []}
if platform.machine() == "x86_64":
    INSTRUCTION_SETS |= {"avx2": _AVX2, "avx512": _AVX2 + _AVX512}

# Never -ffast-math: it drops the checks for NaN and can change the process's floating-point mode.
FLAGS = [
    *("-std=c++17", "-Icsrc", "-fPIC", "-fvisibility=hidden", "-fvisibility-inlines-hidden"),
    *("-fno-math-errno", "-ffp-contract=fast"),
]


def _words(variable: str) -> list[str]:
    return shlex.split(os.environ.get(variable, ""))


def compiler() -> list[str]:
    return _words("CXX") or ["c++"]


def compile_command(*flags: str) -> list[str]:
    return [*compiler(), *FLAGS, *flags, *_words("CXXFLAGS")]


def link_command() -> list[str]:
    # Python's own symbols are found when it loads the module.
    unresolved = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    return [*compiler(), "-shared", *unresolved, *_words("LDFLAGS")]


@cache
def openmp_flags() -> tuple[str, ...]:
    """The flags for OpenMP, or none if the compiler lacks it.

    The runtime is linked by name and with no search path, so the loader reuses torch's copy.
    """
    program = "#include <omp.h>\nint threads() { return omp_get_max_threads(); }\n"
    with tempfile.TemporaryDirectory() as folder:
        command = [*link_command(), "-fPIC", "-fopenmp", "-xc++", "-", "-o", f"{folder}/probe.so"]
        probe = subprocess.run(command, input=program, text=True, capture_output=True)
    if probe.returncode == 0:
        return ("-fopenmp",)
    print(f"{compiler()[-1]} has no OpenMP: the CPU kernels will use one thread", file=sys.stderr)
    return ()
