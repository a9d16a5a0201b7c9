"""Results do not depend on how the CUDA kernels are launched."""

import pytest

from tests.ops.cases import BY_NAME
from tests.ops.test_cases import assert_close, expected, outputs_and_gradients


@pytest.mark.backends("emulator-reverse", "cuda")
@pytest.mark.parametrize(("blocks", "warps"), [(1, 1), (2, 3), (1, 99)])
@pytest.mark.parametrize("name", ["batch-axes", "several-panels", "adaptive-many-signals"])
def test_other_blocks_and_warps(backend, monkeypatch, name, blocks, warps):
    monkeypatch.setenv("ALISTA_FAST_CUDA_BLOCKS", str(blocks))
    monkeypatch.setenv("ALISTA_FAST_CUDA_WARPS", str(warps))
    found = outputs_and_gradients(BY_NAME[name], "fused", device=backend.device)
    assert_close(found, expected(BY_NAME[name]), relative=1e-11)
