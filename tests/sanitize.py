"""Runs the tests of the kernels under the sanitizers: python -m tests.sanitize [pytest args]."""

import os
import subprocess
import sys

from buildtools import cxx
from tests.emulator.build import SANITIZE_VARIABLE, build_emulator

_ADDRESS_OPTIONS = (
    "detect_leaks=0",  # Python frees little at exit.
    "detect_stack_use_after_return=0",  # It would map a second stack for each CUDA thread.
    "abort_on_error=1",  # Pytest then shows which test it was.
    "allocator_may_return_null=1",
    # Scratch memory starts as NaN, so that reading it before writing it spoils the result.
    "malloc_fill_byte=255",
    "max_malloc_fill_size=4194304",
)


def sanitizer_environment() -> dict[str, str]:
    # Python links neither, and the sanitizer must find the C++ library's exceptions at start-up.
    libraries = [
        subprocess.check_output([*cxx.compiler(), f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    return os.environ | {
        SANITIZE_VARIABLE: "1",
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": ":".join(_ADDRESS_OPTIONS),
        "UBSAN_OPTIONS": "abort_on_error=1:print_stacktrace=1",
    }


if __name__ == "__main__":
    build_emulator(sanitized=True)
    # Pytest's usual capture would swallow the sanitizer's report along with the process.
    command = [sys.executable, "-m", "pytest", "--capture=sys", *sys.argv[1:]]
    os.execve(sys.executable, command, sanitizer_environment())
