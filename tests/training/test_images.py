import numpy as np
import pytest
import torch
from skimage import data

import alista_fast as af

IMAGES = [data.coins()[:90, :150], data.text()[:40], data.brick()[None, :70, :30]]
HELD_OUT = data.camera()[100:196, 200:296]
NOISY = HELD_OUT + np.random.default_rng(0).normal(0, 20, HELD_OUT.shape)


def error(estimate):
    return np.sqrt(np.mean((estimate - HELD_OUT) ** 2))


@pytest.mark.parametrize("options", [{}, {"firm": False}, {"learn_filters": True}])
def test_fit_improves_on_an_unseen_image(options):
    filters = af.dct_filters(4)
    model = af.ConvALISTA(filters, 3, **options)
    before = error(model.denoise(NOISY, 20))
    assert af.fit(model, images=IMAGES, noise_std=20, steps=60) is model
    assert error(model.denoise(NOISY, 20)) < 0.99 * before
    assert error(model.reconstruct(model(NOISY))) < 15
    assert torch.equal(model.filters, filters) != model.learn_filters


def test_only_the_seed_matters():
    def fitted(images, noise_std, seed=0):
        model = af.ConvALISTA(af.dct_filters(2), 2)
        return af.fit(model, images=images, noise_std=noise_std, steps=3, seed=seed).log_theta

    image, state = IMAGES[0], torch.get_rng_state()
    first = fitted([image], (8, 32))
    assert torch.equal(torch.get_rng_state(), state)
    for same in (image, image[None], image[None, None], iter([image])):
        assert torch.equal(fitted(same, (8, 32)), first)
    torch.testing.assert_close(fitted(image / 256, (1 / 32, 1 / 8)), first)
    assert not torch.equal(fitted(image, (8, 32), seed=1), first)


def test_traces_with_channels():
    traces = torch.linspace(0, 200, 2000).mul(torch.tensor([[1], [0.4]])).sin()
    noisy = traces + 0.3 * torch.randn(traces.shape, generator=torch.Generator().manual_seed(1))
    model = af.ConvALISTA(af.dct_filters((8,), channels=2), 2, learn_filters=True)
    before = (model.denoise(noisy) - traces).norm()
    af.fit(model, images=traces, noise_std=0.3, steps=40)
    assert (model.denoise(noisy) - traces).norm() < 0.9 * before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise_std": None}, "clean `images` at a given `noise_std`"),
        ({"noise_std": 0}, "noise_std is 0"),
        ({"noise_std": 20 / 255}, "images' units"),
        ({"images": [HELD_OUT / 255]}, "images' units"),
        ({"images": []}, "images is empty"),
        ({"images": np.zeros((9, 9, 3))}, r"image 0 has shape \(9, 9, 3\)"),
        ({"images": [HELD_OUT, np.full((9, 9), np.nan)]}, "image 1 holds nan"),
        ({"sparsity": 0.1}, "only `images` and `noise_std`"),
    ],
)
def test_errors_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        af.fit(af.ConvALISTA(af.dct_filters(2)), **{"images": IMAGES, "noise_std": 20} | options)


def test_images_are_only_for_convolutions():
    with pytest.raises(ValueError, match="for a ConvALISTA"):
        af.fit(np.eye(3), images=IMAGES, noise_std=20)
