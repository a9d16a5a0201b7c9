"""The parts of the extension, and the build of alista_fast._C from them."""

import sysconfig
from pathlib import Path

import pybind11

from buildtools import cxx
from buildtools.cuda import Nvcc
from buildtools.graph import ROOT, Graph, sources


def add_binding(graph: Graph, name: str, *flags: str) -> Path:
    """Adds the only source that depends on the module's name and on the Python environment."""
    includes = ["-isystem", pybind11.get_include(), "-isystem", sysconfig.get_path("include")]
    command = cxx.compile_command(*includes, f"-DALISTA_MODULE={name}", *flags)
    return graph.compile(Path("csrc/bindings.cpp"), name, command)


def add_cpu_kernels(
    graph: Graph, folder: str = "", flags: tuple[str, ...] = ("-O3",)
) -> list[Path]:
    """Adds each CPU source once for each instruction set."""
    return [
        graph.compile(
            source,
            folder + name,
            cxx.compile_command(*flags, *cxx.openmp_flags(), f"-DALISTA_ISA={name}", *features),
        )
        for name, features in cxx.INSTRUCTION_SETS.items()
        for source in sources("csrc/cpu/*.cpp")
    ]


def add_cuda_kernels(graph: Graph, nvcc: Nvcc) -> list[Path]:
    command = [*nvcc.compile_command(), "-DALISTA_CUDA"]
    return [graph.compile(cu, "nvcc", command, log=True) for cu in sources("csrc/cuda/*.cu")]


def build_module(graph: Graph, name: str, objects: list[Path], *flags: str) -> Path:
    """Links a Python module, runs the whole graph, and returns the module's file."""
    module = graph.link(name, objects, cxx.link_command(), [*cxx.openmp_flags(), *flags])
    graph.run()
    return ROOT / module


def build_extension(nvcc: Nvcc | None, name: str = "_C") -> Path:
    graph = Graph(name)
    objects, flags, libraries = add_cpu_kernels(graph), ["-O2", "-DNDEBUG"], []
    if nvcc:
        objects += add_cuda_kernels(graph, nvcc)
        flags, libraries = [*flags, "-DALISTA_CUDA"], nvcc.link_flags()
    objects.append(add_binding(graph, name, *flags))
    return build_module(graph, name, objects, *libraries)
