"""Convolutional denoising with 64 filters of 7 x 7 and 5 layers, against torch.

The torch layers come in two forms. "plain" is the layer as it is usually written. "tuned" keeps the
maps channels-last and synthesises by a depthwise convolution, which oneDNN does far faster than a
convolution with one output channel.
"""

import math
from functools import cache

import pytest
import torch
from skimage import data
from torch.nn.functional import conv2d

import alista_fast as af
from bench.measure import compare

NOISE_STD = 20 / 255
KINDS = ["ours", "replayed", "eager", "compiled"]
LARGE = pytest.param(1024, marks=pytest.mark.long)


@cache
def fitted():
    """An overcomplete DCT, fitted so that its maps are as sparse as a real denoiser's."""
    waves = torch.cos(math.pi / 8 * torch.arange(8)[:, None] * (torch.arange(7) + 0.5))
    waves[1:] -= waves[1:].mean(1, keepdim=True)
    waves /= waves.norm(dim=1, keepdim=True)
    model = af.ConvALISTA(torch.kron(waves, waves).view(64, 1, 7, 7))
    return af.fit(model, images=[data.coins() / 255], noise_std=NOISE_STD, steps=60)


def noisy_photograph(side):
    clean = torch.from_numpy(data.camera()).float() / 255
    step, repeats = max(1, 512 // side), max(1, side // 512)
    clean = clean[::step, ::step].repeat(repeats, repeats)
    noise = torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
    return (clean + NOISE_STD * noise)[None, None]


def torch_layers(tuned):
    def layers(images, filters, weights, gamma, theta, slope):
        layout = torch.channels_last if tuned else torch.contiguous_format
        x, estimate = None, None
        for k in range(len(gamma)):
            kernel = (gamma[k, :, None, None, None] * weights).flip(2, 3).to(memory_format=layout)
            z = conv2d(images if x is None else images - estimate, kernel, padding=6)
            z = z if x is None else x + z
            size = z.abs()
            ramp = slope[k, :, None, None] * (size - theta[k, :, None, None]).relu()
            x = z.sign() * torch.minimum(size, ramp)
            if tuned:
                estimate = conv2d(x, filters, groups=len(filters)).sum(1, keepdim=True)
            else:
                estimate = conv2d(x, filters.transpose(0, 1))
        return estimate

    return layers


def contender(kind, form):
    if kind in ("ours", "replayed"):
        return lambda *tensors: af.functional.conv_alista(*tensors, reconstruct=True)
    layers = torch_layers(form == "tuned")
    if kind == "eager":
        return layers
    torch.compiler.reset()
    return torch.compile(layers, fullgraph=True, dynamic=False)


def arguments(side, device):
    model, images = fitted(), noisy_photograph(side)
    theta, slope = NOISE_STD * model.log_theta.exp(), 1 + model.log_slope.exp()
    banks = model.filters, af.conv_weights(model.filters)
    tensors = images - images.mean(), *banks, model.log_gamma.exp(), theta, slope
    return [tensor.detach().to(device) for tensor in tensors]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", ["plain", "tuned"])
@pytest.mark.parametrize("side", [64, 256, LARGE])
def test_forward(benchmark, device, side, form, kind):
    tensors, run = arguments(side, device), contender(kind, form)
    expected = af.functional.conv_alista(*tensors, reconstruct=True)
    torch.testing.assert_close(run(*tensors), expected, rtol=0, atol=5e-3)
    compare(benchmark, f"conv {side}x{side}, {form} torch", kind, device, lambda: run(*tensors))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", ["plain", "tuned"])
@pytest.mark.parametrize("side", [256, LARGE])
def test_forward_and_backward(benchmark, device, side, form, kind):
    images, *parameters = arguments(side, device)
    parameters = [tensor.requires_grad_() for tensor in parameters]
    run = contender(kind, form)

    def step():
        return torch.autograd.grad(run(images, *parameters).square().mean(), parameters)

    compare(benchmark, f"conv {side}x{side} with gradients, {form} torch", kind, device, step)


@pytest.mark.parametrize("side", [256, 1024, 4096])
def test_denoise(benchmark, device, side):
    """The whole of `denoise`, with its noise estimate, mean, borders and tiles."""
    model = af.ConvALISTA(fitted().filters).to(device).requires_grad_(False)
    model.load_state_dict(fitted().state_dict())
    images = noisy_photograph(side).to(device)
    compare(benchmark, f"denoise {side}x{side}", "ours", device, lambda: model.denoise(images))
