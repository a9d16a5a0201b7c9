"""Builds the real binding and kernels, with the emulator in CUDA's place, as a module for tests."""

import os
from functools import cache
from pathlib import Path

from buildtools import cxx
from buildtools.extension import add_binding, add_cpu_kernels, build_module
from buildtools.graph import Graph, sources

SANITIZE_VARIABLE = "ALISTA_FAST_SANITIZE"
SANITIZING = os.environ.get(SANITIZE_VARIABLE) == "1"

# AddressSanitizer alone misses a misaligned float4.
_SANITIZERS = ("-fsanitize=address,alignment", "-fno-sanitize-recover=all")
_AS_CUDA = ("-xc++", "-Itests/emulator", "-include", "cuda_runtime.h", "-fno-strict-aliasing")


@cache
def build_emulator(sanitized: bool) -> Path:
    """The module's file. Its CPU kernels are the product's own objects, unless it is sanitized."""
    name = "_sanitized" if sanitized else "_emulated"
    sanitizers = _SANITIZERS if sanitized else ()
    flags = ("-O1", "-g1", *sanitizers) if sanitized else ("-O1",)
    graph = Graph(name)
    objects = add_cpu_kernels(graph, f"{name}/", flags) if sanitized else add_cpu_kernels(graph)
    for source in sources("csrc/cuda/*.cu") + sources("tests/emulator/*.cu"):
        command = cxx.compile_command(*flags, *_AS_CUDA, "-DALISTA_CUDA")
        objects.append(graph.compile(source, name, command))
    # The scheduler runs far more often than it changes, and is not what the sanitizers are for.
    fast = cxx.compile_command("-O2", *(["-DEMULATOR_SANITIZED"] if sanitized else []))
    objects += [graph.compile(source, name, fast) for source in sources("tests/emulator/*.cpp")]
    objects.append(add_binding(graph, name, "-DALISTA_CUDA"))
    return build_module(graph, name, objects, *sanitizers)
