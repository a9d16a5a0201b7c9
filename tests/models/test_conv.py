import copy
import math
import pickle

import numpy as np
import pytest
import scipy.fft
import torch
from skimage import data
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import alista_fast as af
from alista_fast.models import conv_denoising

ONE_OF_EACH = ("fastest", "emulator-reverse", "cuda")
CLEAN = torch.from_numpy(data.camera()[100:196, 200:296]).float()[None, None]


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def noisy(clean=CLEAN, level=20):
    return clean + level * normal(*clean.shape)


def error(estimate, clean=CLEAN):
    return float((estimate.detach() - clean).square().mean().sqrt())


def small(layers=2, **options):
    return af.ConvALISTA(af.dct_filters((2, 3)), layers, **options)


def test_dct_filters_are_scipys_basis():
    image = normal(3, 4, 5)
    found = torch.tensordot(af.dct_filters((4, 5), channels=3), image, 3)
    assert_close(found, torch.from_numpy(scipy.fft.dctn(image.numpy(), norm="ortho")).flatten())
    assert af.dct_filters((6,)).shape == (6, 1, 6)


@pytest.mark.parametrize("options", [{"layers": 1}, {}, {"firm": False}, {"learn_filters": True}])
def test_works_untrained(options):
    model = af.ConvALISTA(af.dct_filters(), **options)
    assert error(model.denoise(noisy())) < 11.5
    maps = model(CLEAN)
    assert maps.shape == (1, 64, 103, 103)
    assert (maps != 0).float().mean() < 0.25
    assert error(model.reconstruct(maps)) < 0.1 * error(0 * CLEAN)


def test_carry_and_feedback():
    model, image = small(3, learn_filters=True).double(), noisy().double()
    for parameter in (model.log_gamma, model.log_theta, model.log_carry, model.feedback):
        parameter.data += 0.3 * normal(*parameter.shape)
    D, x = model.filters.detach(), torch.zeros(1, 6, 97, 98).double()
    W = af.conv_weights(D)
    gamma, theta, slope, carry = (
        p.exp()[..., None, None]
        for p in (model.log_gamma, model.log_theta, model.log_slope, model.log_carry)
    )
    for k in range(3):
        residual = image - af.functional.conv_synthesis(model.feedback[k - 1, :, None, None] * x, D)
        z = carry[k - 1] * x + gamma[k] * af.functional.conv_analysis(residual, W)
        x = z.sign() * z.abs().minimum((1 + slope[k]) * (z.abs() - 20 * theta[k]).relu())
    assert_close(model(image, 20), x, rtol=0, atol=1e-4)


def test_denoises_traces():
    time = torch.linspace(0, 1, 5000)
    clean = torch.stack([torch.sin(400 * time**2), torch.cos(90 * time)])
    model = af.ConvALISTA(af.dct_filters((32,), channels=2))
    assert error(model.denoise(noisy(clean, 0.3)), clean) < 0.12
    assert model.reconstruct(model(clean)).shape == clean.shape


@pytest.mark.backends(*ONE_OF_EACH)
@pytest.mark.parametrize("method", ["forward", "denoise"])
def test_kernels_match_the_reference(method, backend):
    def run(engine, device):
        model = small(learn_filters=True, engine=engine).to(device, torch.float64)
        images = noisy(CLEAN[..., :9, :20]).to(device, torch.float64).requires_grad_()
        result = getattr(model, method)(images)
        gradients = torch.autograd.grad(result.sin().sum(), [images, *model.parameters()])
        return [tensor.cpu() for tensor in (result, *gradients)]

    assert_close(run("auto", backend.device), run("reference", "cpu"))


@pytest.mark.parametrize("size", [(70, 81), (1, 900), (400, 5)])
def test_tiles_give_the_untiled_result(size, monkeypatch):
    model = af.ConvALISTA(normal(12, 1, 3, 4).double(), 3)
    image = 5 * normal(2, 1, *size).double()
    whole, calls = model.denoise(image, 1.0), []
    run = af.models.conv.conv_alista
    monkeypatch.setattr(
        af.models.conv, "conv_alista", lambda *a, **k: calls.append(a) or run(*a, **k)
    )
    monkeypatch.setattr(conv_denoising, "TILE_ENTRIES", 12 * math.prod(size) // 5)
    assert_close(model.denoise(image, 1.0), whole, rtol=0, atol=1e-12)
    assert len(calls) >= 5


@pytest.mark.parametrize("factor", [1 / 255, 257, 1e-20, 1e20])
def test_units_do_not_matter(factor):
    model, image = small(), noisy()
    assert_close(model.denoise(factor * image) / factor, model.denoise(image), rtol=0, atol=2e-3)
    assert_close(model(factor * image) / factor, model(image), rtol=0, atol=2e-3)


def test_an_offset_does_not_matter():
    assert_close(
        small().denoise(noisy() + 1000) - 1000, small().denoise(noisy()), rtol=0, atol=0.01
    )


def test_maps_are_for_the_filters_as_given():
    filters, norms = af.dct_filters(3), torch.logspace(-2, 2, 9)[:, None, None]
    maps = af.ConvALISTA(filters * norms[..., None])(CLEAN)
    assert_close(maps * norms, af.ConvALISTA(filters)(CLEAN), rtol=0, atol=1e-3)


def test_zero_and_repeated_filters():
    filters = af.dct_filters(3)
    model = af.ConvALISTA(torch.cat([filters, -filters[:2], 0 * filters[:1]]), layers=30)
    maps = model(CLEAN, 0.1)
    assert not maps[:, -1].any()
    assert error(model.reconstruct(maps)[..., 9:-9, 9:-9], CLEAN[..., 9:-9, 9:-9]) < 2


def test_unsuitable_filters_leave_an_image_no_worse():
    model = af.ConvALISTA(torch.ones(1, 1, 5, 5))
    assert error(model.denoise(noisy(level=2), 2)) < 2.2


@pytest.mark.parametrize("size", [(1, 1), (1, 2), (2, 2), (3, 40), (17, 16)])
def test_tiny_and_flat_images(size):
    model = af.ConvALISTA(af.dct_filters())
    assert model.denoise(normal(*size)).isfinite().all()
    assert_close(model.denoise(torch.full(size, 7.0)), torch.full(size, 7.0))
    zero = torch.zeros(1, *size, requires_grad=True)
    for result in (model(zero), model.denoise(zero)):
        assert not result.any()
        gradients = torch.autograd.grad(result.sum(), [zero, *model.parameters()])
        assert all(gradient.isfinite().all() for gradient in gradients)


def test_local_mean_keeps_a_ramp():
    ramp = torch.arange(64.0)[:, None] + 3 * torch.arange(45.0)
    found = conv_denoising.local_mean(ramp[None, None], (16, 5))[0, 0]
    assert_close(found[8:-8, 2:-2], ramp[8:-8, 2:-2])


def test_noise_estimate():
    framed = torch.nn.functional.pad(noisy(), (60, 60, 60, 60))
    drawing = torch.from_numpy(data.horse()).float()[None, None]
    rounded = (100 + 2 * normal(1, 1, 600, 600)).round()
    found = [float(conv_denoising.estimate_noise(x)) for x in (noisy(), framed, drawing, rounded)]
    assert found == pytest.approx([20, 20, 0, 2], rel=0.08)


@pytest.mark.parametrize("method", ["forward", "denoise"])
def test_an_image_does_not_depend_on_its_batch(method):
    run = getattr(small(), method)
    batch = torch.cat([noisy(), noisy(level=3), noisy()])
    batch[2, 0, 5, 5] = math.inf
    found = run(batch)
    assert found[2].isnan().all()
    assert_close(found[:2], torch.stack([run(batch[0]), run(batch[1])]), rtol=0, atol=1e-4)
    assert run(batch[:0]).shape == (0, *found.shape[1:])
    assert run(batch[None], torch.tensor([[1, 2, 3]])).shape == (1, *found.shape)


@pytest.mark.parametrize(
    "as_given",
    [
        np.asfortranarray,
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.broadcast_to(x, x.shape),
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(np.uint16),
        lambda x: x.astype(np.float64),
    ],
)
def test_arrays_as_they_come(as_given):
    image = CLEAN[0, 0, :20, :30].numpy()
    given, model = as_given(image), small()
    found = model.denoise(given, 5)
    assert found.dtype == (np.float64 if given.dtype == np.float64 else np.float32)
    np.testing.assert_array_equal(found, model.denoise(torch.from_numpy(image), 5).detach())
    np.testing.assert_array_equal(given, image)
    assert isinstance(model.reconstruct(model(given)), np.ndarray)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: small()(torch.zeros(8, 8, 3)), r"\(8, 8, 3\).*\(\.\.\., 1, H, W\)"),
        (lambda: small().denoise(torch.zeros(8, 8) + 1j), "must be real"),
        (lambda: small().denoise(CLEAN, -1), "noise_std is -1"),
        (lambda: small().denoise(CLEAN, torch.ones(2)), r"noise_std has shape \(2,\)"),
        (lambda: small().reconstruct(torch.zeros(6, 1, 9)), "smaller than the filters"),
        (lambda: small(0), "layers is 0"),
        (lambda: af.ConvALISTA(np.full((2, 1, 3, 3), np.nan)), "filters holds nan"),
        (lambda: af.ConvALISTA(np.ones((3, 3))), r"filters has shape \(3, 3\)"),
        (lambda: af.dct_filters(0), "size is 0"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("options", [{}, {"firm": False}, {"learn_filters": True}])
def test_copies_and_files(options, tmp_path):
    model = small(**options)
    for parameter in model.parameters():
        parameter.data += 0.1 * normal(*parameter.shape)
    model.save(tmp_path / "model.safetensors")
    other = af.ConvALISTA(normal(6, 1, 2, 3), 2, **options)
    other.load_state_dict(model.state_dict())
    copies = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    for twin in (af.load(tmp_path / "model.safetensors"), other, *copies):
        assert torch.equal(twin.denoise(noisy()), model.denoise(noisy()))


def test_only_a_parameter_is_shared():
    filters = af.dct_filters(2)
    model, parameter = af.ConvALISTA(filters), torch.nn.Parameter(filters.clone())
    filters.zero_(), model.filters.zero_()
    assert torch.equal(model.filters, parameter)
    af.ConvALISTA(parameter)(CLEAN).sum().backward()
    assert parameter.grad.any()


class TestInsideTorch:
    images = normal(3, 1, 6, 7)

    def test_transforms(self):
        model, images = small(), self.images.clone().requires_grad_()
        expected = model(images)
        (gradient,) = torch.autograd.grad(expected.sum(), images)
        assert_close(torch.vmap(model)(images), expected)
        assert_close(torch.vmap(model.denoise)(images), model.denoise(images))
        assert_close(torch.vmap(torch.func.grad(lambda x: model(x).sum()))(images), gradient)
        recomputed = checkpoint(model, images, use_reentrant=False)
        assert_close(torch.autograd.grad(recomputed.sum(), images)[0], gradient)
        with torch.inference_mode():
            assert_close(model(images), expected)

    def test_second_derivative_raises(self):
        images = self.images.clone().requires_grad_()
        (first,) = torch.autograd.grad(small()(images).square().sum(), images, create_graph=True)
        with pytest.raises(RuntimeError, match="second derivative"):
            first.sum().backward()

    def test_compile_with_a_changing_batch(self):
        model = small(learn_filters=True)

        def both(images):
            return model.reconstruct(model(images))

        compiled = torch.compile(both, fullgraph=True, backend="aot_eager")
        for images in (self.images, self.images[:2]):
            results = [run(images) for run in (compiled, both)]
            assert_close(*results)
            assert_close(*(torch.autograd.grad(r.sum(), model.log_gamma) for r in results))

    def test_export(self):
        model, batch = small(), {0: torch.export.Dim("batch")}
        program = torch.export.export(model, (self.images,), dynamic_shapes=(batch,))
        assert_close(program.module()(self.images[:2]), model(self.images[:2]))

    def test_onnx(self):
        pytest.importorskip("onnxruntime")
        model = small().eval()
        program = torch.onnx.export(model, (self.images,), verbose=False)
        assert_close(program(2 * self.images)[0], model(2 * self.images))

    def test_meta_device(self):
        model = af.ConvALISTA(torch.empty(6, 1, 2, 3, device="meta"), 2)
        assert model.denoise(self.images.to("meta")).shape == self.images.shape
        assert model(self.images.to("meta")).shape == (3, 6, 7, 9)
        model.to_empty(device="cpu").load_state_dict(small().state_dict())
        assert torch.equal(model(self.images), small()(self.images))

    @pytest.mark.parametrize("engine", ["auto", "reference"])
    def test_low_precision_computes_in_float32(self, engine):
        model, images = small(engine=engine), self.images.bfloat16()
        maps, denoised = model(images.float()), model.denoise(images.float(), 0.5)
        assert torch.equal(model(images), maps.bfloat16())
        with torch.autocast("cpu", torch.bfloat16):
            found = model.reconstruct(model(images.float())), model.denoise(images.float(), 0.5)
        assert_close(found, (model.reconstruct(maps), denoised))
        assert model.half()(images.half()).dtype == torch.float16
