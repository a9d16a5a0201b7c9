"""The build follows its variables, and copes with compilers that lack something."""

import shlex
from types import SimpleNamespace

import pytest
import torch

from alista_fast._ops import native
from buildtools import cxx
from buildtools.cuda import find_nvcc, gencode_flags
from buildtools.extension import build_extension
from tests.emulator.controls import load_module

NVCC_12_0 = ["70", "75", "80", "86", "89", "90"]


def targets(requested):
    return [flag.rpartition("=")[2] for flag in gencode_flags(requested, NVCC_12_0)]


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def test_default_architectures_are_those_that_nvcc_has():
    assert targets("") == ["sm_75", "sm_80", "sm_90", "compute_75"]


@pytest.mark.parametrize("requested", ["8.6;9.0+PTX", "8.6 9.0+PTX", " 8.6; 9.0+PTX;"])
def test_torchs_list_of_architectures_is_honoured(requested):
    assert targets(requested) == ["sm_86", "sm_90", "compute_90"]


@pytest.mark.parametrize("requested", ["12.0", "90", "Hopper"])
def test_an_unknown_architecture_is_named(requested):
    with pytest.raises(ValueError, match=rf"has '{requested}', but this nvcc knows 7\.0, 7\.5"):
        targets(requested)


def test_which_nvcc_is_used(tmp_path, monkeypatch):
    old = script(tmp_path / "nvcc", "echo release 11.8")
    new = script(tmp_path / "bin" / "nvcc", "echo release 12.4")
    monkeypatch.setenv("PATH", old.removesuffix("/nvcc"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setenv("ALISTA_FAST_CUDA", "0")
    assert find_nvcc() is None
    monkeypatch.delenv("ALISTA_FAST_CUDA")
    assert find_nvcc().path == new
    monkeypatch.delenv("CUDA_HOME")
    assert find_nvcc() is None
    monkeypatch.setenv("ALISTA_FAST_CUDA", "1")
    with pytest.raises(RuntimeError, match="no nvcc 12 or newer"):
        find_nvcc()


def test_a_compiler_without_openmp_is_not_asked_for_it(tmp_path, monkeypatch):
    refusing = f'case "$*" in *-fopenmp*) exit 1;; esac; exec {shlex.join(cxx.compiler())} "$@"'
    monkeypatch.setenv("CXX", script(tmp_path / "c++", refusing))
    assert cxx.openmp_flags.__wrapped__() == ()


def test_a_build_for_the_cpu_alone_says_how_to_get_the_gpu_kernels(monkeypatch):
    module = load_module(build_extension(nvcc=None, name="_cpu_alone"))
    monkeypatch.setattr(native, "cuda_obstacle", module.cuda_obstacle)
    on_gpu = SimpleNamespace(dtype=torch.float32, is_cpu=False, device=torch.device("cuda", 0))
    with pytest.raises(RuntimeError, match=r"cuda:0: .* no CUDA kernels\. Put nvcc .*pip install"):
        native.call("stack_forward", on_gpu, ())
