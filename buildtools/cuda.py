"""Finds nvcc, and chooses the architectures to compile for."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass

_OLDEST_RELEASE = 12
_DEFAULT_ARCHITECTURES = ("75", "80", "90", "100", "120")


@dataclass(frozen=True)
class Nvcc:
    path: str

    def release(self) -> int:
        return int(re.findall(r"release (\d+)", self._ask("--version"))[0])

    def compile_command(self) -> list[str]:
        available = re.findall(r"sm_(\d+)", self._ask("--list-gpu-code"))
        targets = gencode_flags(os.environ.get("TORCH_CUDA_ARCH_LIST", ""), available)
        host = "-Xcompiler=-fPIC,-fvisibility=hidden"
        # The tests look for register spills in what ptxas says.
        return [self.path, "-std=c++17", "-O3", "-Icsrc", host, "-Xptxas=-v", *targets]

    def link_flags(self) -> list[str]:
        """The static runtime, so that the module imports where there is no driver."""
        # nvcc may be a link or a wrapper script, so only it knows where its libraries are.
        settings = self._ask("--dryrun", "-c", "any.cu")
        folders = shlex.split(re.findall(r"^#\$ LIBRARIES=(.*)", settings, re.MULTILINE)[-1])
        return [*folders, "-lcudart_static", "-ldl", "-lrt", "-lpthread"]

    def _ask(self, *arguments: str) -> str:
        return subprocess.check_output([self.path, *arguments], stderr=subprocess.STDOUT, text=True)


def find_nvcc() -> Nvcc | None:
    """The nvcc of CUDA_HOME or the PATH. ALISTA_FAST_CUDA=0 declines it, and 1 insists on it."""
    wanted = os.environ.get("ALISTA_FAST_CUDA", "")
    if wanted not in ("", "0", "1"):
        raise ValueError(f"ALISTA_FAST_CUDA must be 0 or 1, but is {wanted!r}")
    if wanted == "0":
        return None
    home = os.environ.get("CUDA_HOME")
    path = (home and shutil.which(f"{home}/bin/nvcc")) or shutil.which("nvcc")
    if path and Nvcc(path).release() >= _OLDEST_RELEASE:
        return Nvcc(path)
    problem = f"there is no nvcc {_OLDEST_RELEASE} or newer in CUDA_HOME or on the PATH"
    if wanted == "1":
        raise RuntimeError(f"ALISTA_FAST_CUDA is 1, but {problem}")
    print(f"Building for the CPU alone: {problem}", file=sys.stderr)
    return None


def gencode_flags(requested: str, available: list[str]) -> list[str]:
    """nvcc's flags for a list such as "8.0;9.0+PTX", or for the defaults if it is empty."""
    entries = requested.replace(";", " ").split()
    if not entries:
        codes = [code for code in _DEFAULT_ARCHITECTURES if code in available]
        # The oldest PTX also serves the GPUs that lie between the others, such as sm_110.
        return [*map(_machine_code, codes), _ptx(codes[0])]
    flags = []
    for entry in entries:
        parts = re.fullmatch(r"(\d+)\.(\d)([af]?)(\+PTX)?", entry)
        if not parts or parts[1] + parts[2] not in available:
            known = ", ".join(f"{code[:-1]}.{code[-1]}" for code in available)
            raise ValueError(f"TORCH_CUDA_ARCH_LIST has {entry!r}, but this nvcc knows {known}")
        code = parts[1] + parts[2] + parts[3]
        flags += [_machine_code(code), _ptx(code)] if parts[4] else [_machine_code(code)]
    return flags


def _machine_code(code: str) -> str:
    return f"-gencode=arch=compute_{code},code=sm_{code}"


def _ptx(code: str) -> str:
    return f"-gencode=arch=compute_{code},code=compute_{code}"
