"""CUDA graphs, streams and devices. These run only where there is a GPU."""

import pytest
import torch
from torch.testing import assert_close

from tests.in_torch.layers import Layer, layers, results, signals

pytestmark = pytest.mark.backends("cuda")

# A learned D, a mask or a dictionary of its own makes torch solve a system, and the lasso counts.
capturable = layers(
    "alista",
    "adaptive-stages",
    "adaptive-complex",
    "adaptive-operator",
    "lista",
    "op-adaptive-fused",
    "op-conv",
)


def captured(layer, b):
    """A graph of the call, and the tensor into which it decodes."""
    warm_up = torch.cuda.Stream()
    warm_up.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(warm_up):
        layer(b)
    torch.cuda.current_stream().wait_stream(warm_up)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x = layer(b)
    return graph, x


@capturable
@pytest.mark.parametrize("batch", [3, 2000])
@torch.no_grad()
def test_a_graph_decodes_new_signals(way, batch, backend):
    layer, b = Layer(way, backend.device), signals(batch).to(backend.device)
    given = torch.zeros_like(b)
    graph, x = captured(layer, given)
    given.copy_(b)
    graph.replay()
    assert_close(x, layer(b))


@layers("alista")
@torch.no_grad()
def test_a_graph_sees_a_state_that_is_loaded_later(way, backend):
    layer, b = Layer(way, backend.device), signals(3).to(backend.device)
    graph, x = captured(layer, b)
    before, state = layer(b), layer.state_dict()
    state["decode.dictionary._D"].neg_()
    layer.load_state_dict(state)
    graph.replay()
    assert_close(x, -before)


@capturable
def test_no_call_waits_for_the_gpu(way, backend):
    layer, b = Layer(way, backend.device), signals(3).to(backend.device)
    wanted = results(layer, b)
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = results(layer, b)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_close(found, wanted)


@layers()
def test_kernels_run_on_the_current_stream(way, backend):
    layer, b = Layer(way, backend.device), signals(3).to(backend.device)
    wanted, late, stream = results(layer, b), torch.zeros_like(b), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        # On any other stream, a kernel would start before its signals arrive.
        torch.cuda._sleep(20_000_000)
        found = results(layer, late.copy_(b))
    stream.synchronize()
    assert_close(found, wanted)


@layers()
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_device_that_is_not_the_current_one(way, backend):
    with torch.cuda.device(0):
        found, wanted = (results(Layer(way, d), signals(3).to(d)) for d in ("cuda:1", "cuda:0"))
        assert torch.cuda.current_device() == 0
    assert_close(found, wanted, check_device=False)
