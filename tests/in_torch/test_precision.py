"""Half precision, autocast and torch's settings for faster, coarser products."""

import pytest
import torch
from torch.testing import assert_close

import alista_fast as af
from tests.decoders import ways
from tests.in_torch.layers import Layer, layers, results, signals
from tests.models.table import dictionary, models, sparse_codes

on_hardware = pytest.mark.backends("fastest", "cuda")
halves = pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=str)


@layers(without=("adaptive-complex", "adaptive-observed"))
@halves
def test_half_precision_signals_are_decoded_in_float32(way, half):
    layer, b = Layer(way), signals(3).to(half)
    x, gradients = results(layer, b)
    assert_close(x, layer(b.float()).to(half), rtol=0, atol=0)
    assert all(gradient.dtype == half and gradient.isfinite().all() for gradient in gradients)


@models(where=lambda entry: not (entry.complex and entry.learned))
@halves
def test_a_model_in_half_precision_computes_in_float32(entry, half):
    model, b = entry.build().to(half), entry.signals(3)
    found = model(b)
    assert_close(found, model.float()(b))


@layers()
@on_hardware
def test_autocast_changes_nothing(way, backend):
    layer, b = Layer(way, backend.device), signals(3).to(backend.device)
    under_autocast = torch.autocast(backend.device.type, torch.bfloat16)(layer)
    assert_close(results(under_autocast, b), results(layer, b), rtol=1e-5, atol=1e-5)


@pytest.fixture
def coarsen():
    backends = torch.backends
    settings = backends.mkldnn.matmul, backends.cuda.matmul, backends.mkldnn, backends
    before = [setting.fp32_precision for setting in settings]
    yield {
        "medium": lambda: torch.set_float32_matmul_precision("medium"),
        "bf16": lambda: setattr(backends.mkldnn, "fp32_precision", "bf16"),
        "tf32": lambda: setattr(backends, "fp32_precision", "tf32"),
    }
    torch.set_float32_matmul_precision("highest")
    for setting, value in zip(settings, before, strict=True):
        setting.fp32_precision = value


@ways(without=("lasso",))
@pytest.mark.parametrize("setting", ["medium", "bf16", "tf32"])
@on_hardware
def test_settings_for_coarser_products_change_nothing(way, setting, coarsen, backend):
    # Smaller products never reach the libraries that follow these settings.
    D = dictionary(rows=32, atoms=48).to(backend.device)
    b = sparse_codes((32,), 48, 0.05).to(backend.device) @ D.T
    wanted = results(way.make(D, 2), b)
    coarsen[setting]()
    assert_close(results(way.make(D, 2), b), wanted, rtol=1e-4, atol=1e-4)


@on_hardware
@pytest.mark.parametrize("engine", ["fused", "stepwise"])
def test_nor_do_they_keep_the_lasso_from_its_tolerance(engine, coarsen, backend):
    D = dictionary(rows=32, atoms=48).to(backend.device)
    b = sparse_codes((32,), 48, 0.05).to(backend.device) @ D.T
    wanted = af.lasso(b.double(), D.double(), 0.1)
    coarsen["medium"]()
    assert_close(af.lasso(b, D, 0.1, engine=engine).double(), wanted, rtol=0, atol=1e-4)
