from collections.abc import Callable
from typing import NamedTuple

import array_api_strict
import numpy as np
import pytest
import torch
from array_api_compat import device


class Library(NamedTuple):
    to: Callable
    back: Callable

    def solve(self, solver, array, *args, **options):
        """Solves in this library, checks the kind of array that comes out, and returns NumPy."""
        given = self.to(array)
        result = solver(given, *args, **options)
        assert type(result) is type(given)
        assert (result.shape, result.dtype) == (given.shape, given.dtype)
        assert device(result) == device(given)
        return self.back(result)


@pytest.fixture(params=["numpy", "strict", "torch", "torch-cuda", "cupy"])
def library(request):
    if request.param == "numpy":
        return Library(np.asarray, np.asarray)
    if request.param == "strict":
        # Arrays on this device refuse to be copied to NumPy or mixed with the default device's.
        other, host = array_api_strict.Device("device1"), array_api_strict.Device("CPU_DEVICE")
        return Library(
            lambda x: array_api_strict.asarray(x, device=other),
            lambda x: np.from_dlpack(x.to_device(host)),
        )
    if request.param == "cupy":
        cupy = pytest.importorskip("cupy")
        if not cupy.is_available():
            pytest.skip("needs a GPU")
        return Library(cupy.asarray, cupy.asnumpy)
    where = "cuda" if request.param == "torch-cuda" else "cpu"
    if where == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return Library(lambda x: torch.tensor(x, device=where), lambda x: x.numpy(force=True))
