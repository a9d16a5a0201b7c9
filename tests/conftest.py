import os

import pytest
import torch

from alista_fast._ops import engines
from tests.backends import DEFAULT, Backend, backend_names
from tests.emulator.build import SANITIZING


def pytest_configure(config):
    config.addinivalue_line("markers", "backends(*names): which backends, see tests/backends.py")
    config.addinivalue_line("markers", "gpu: runs the kernels on a real GPU")
    config.addinivalue_line("markers", "sanitized: runs under the sanitizers without `backend`")
    if SANITIZING:
        # Compilers and other child processes are not under test.
        os.environ.pop("LD_PRELOAD", None)


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("backends")
        names = backend_names(marker.args if marker else DEFAULT)
        cases = [pytest.param(n, marks=[pytest.mark.gpu] if n == "cuda" else []) for n in names]
        metafunc.parametrize("backend", cases, indirect=True)


def pytest_collection_modifyitems(config, items):
    def uses_sanitized_kernels(item):
        return "backend" in item.fixturenames or item.get_closest_marker("sanitized")

    if SANITIZING:
        config.hook.pytest_deselected(items=[i for i in items if not uses_sanitized_kernels(i)])
        items[:] = filter(uses_sanitized_kernels, items)


@pytest.fixture
def backend(request, monkeypatch):
    chosen = Backend(request.param)
    chosen.activate(monkeypatch)
    return chosen


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def chunks_of_one(monkeypatch):
    """Makes the stepwise engine split even a small batch."""
    monkeypatch.setattr(engines, "_CHUNK_VALUES", 1)
    monkeypatch.setattr(engines, "_LEAST_CHUNK_ROWS", 1)
