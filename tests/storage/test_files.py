import inspect
import os
import pickle
from pathlib import Path

import pytest
import safetensors.torch
import torch

import alista_fast as af
from alista_fast.storage import format as file_format

# Every option differs from its default, so that one which the file forgets is noticed.
COMMON = {"layers": 3, "sparsity": 0.2, "engine": "stepwise"}
OPTIONS = {
    af.AdaptiveALISTA: {"layers": 3, "nonnegative": True, "group_size": 2, "engine": "stepwise"},
    af.ALISTA: {**COMMON, "support": [1, 2, 2], "ridge": 0.1},
    af.RobustALISTA: {**COMMON, "support": False, "encoder_layers": 2, "sigma": 0.01},
    af.TiLISTA: {**COMMON, "support": [0, 1, 3]},
    af.LISTACPSS: {**COMMON, "support": [0, 1, 3]},
    af.LISTACP: COMMON,
    af.LISTA: COMMON,
    af.ConvALISTA: {
        "layers": 2,
        "firm": False,
        "learn_filters": True,
        "ridge": 0.1,
        "engine": "reference",
    },
}
MODELS = [v for v in vars(af).values() if inspect.isclass(v) and issubclass(v, torch.nn.Module)]


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(0))


def dictionary_and_signals(kind, dtype=torch.float32):
    if kind is af.ConvALISTA:
        return normal(4, 1, 3, 3, dtype=dtype), normal(2, 1, 6, 6, dtype=dtype)
    return normal(8, 12, dtype=dtype), normal(5, 8, dtype=dtype)


@torch.no_grad()
def disturbed(model):
    for parameter in model.parameters():
        parameter.add_(0.01 * normal(*parameter.shape))
    return model


def plain_attributes(model):
    return {
        (path, name): value
        for path, module in model.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, (int, float, str, tuple))
        if not name.startswith("_") and name != "revision"  # That only counts changes.
    }


def assert_comes_back(model, b, path):
    model.save(path)
    loaded = af.load(path)
    assert type(loaded) is type(model)
    assert plain_attributes(loaded) == plain_attributes(model)
    exactly = {"rtol": 0, "atol": 0, "equal_nan": True}
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), **exactly)
    learned = [{n: p.requires_grad for n, p in m.named_parameters()} for m in (loaded, model)]
    assert learned[0] == learned[1]
    assert torch.equal(loaded(b), model(b))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.fixture
def saved(path):
    af.ALISTA(normal(8, 12), 2).save(path)
    return path


@pytest.mark.parametrize("kind", MODELS)
def test_every_option_comes_back(kind, path):
    D, b = dictionary_and_signals(kind)
    assert_comes_back(disturbed(kind(D, **OPTIONS[kind])), b, path)


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        (kind, dtype)
        for kind in MODELS
        for dtype in (torch.float64, torch.complex64, torch.complex128)
        if kind is not af.ConvALISTA or not dtype.is_complex
    ],
)
@pytest.mark.parametrize("learned", [False, True])
def test_dtype_and_learning_come_back(kind, dtype, learned, path):
    D, b = dictionary_and_signals(kind, dtype)
    assert_comes_back(disturbed(kind(torch.nn.Parameter(D) if learned else D, 2)), b, path)


@pytest.mark.filterwarnings("ignore::alista_fast.FitWarning")
@pytest.mark.parametrize("kind", [af.AdaptiveALISTA, af.ALISTA])
def test_what_was_fitted_comes_back(kind, path):
    D, b = dictionary_and_signals(kind)
    codes = normal(64, 12) * (normal(12, 64).T > 1) * torch.logspace(0, -2, 12)
    model = af.fit(kind(D, 3), codes=codes, snr_db=30, steps=4)
    assert_comes_back(model, b, path)
    assert af.load(path).fitted == model.fitted is not None


def test_a_fitted_denoiser_comes_back(path):
    filters, images = dictionary_and_signals(af.ConvALISTA)
    model = af.fit(af.ConvALISTA(filters, 2), images=normal(2, 1, 64, 64), noise_std=0.1, steps=2)
    assert_comes_back(model, images, path)


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_half_precision_and_frozen_parameters_come_back(dtype, path):
    model = af.AdaptiveALISTA(normal(8, 12, dtype=dtype), 2).bfloat16()
    model.beta.requires_grad_(False)
    assert_comes_back(model, normal(5, 8), path)


def test_atom_weights_come_back(path):
    model = af.AdaptiveALISTA(normal(8, 12), 2)
    model.atom_weight = torch.linspace(0.5, 2, 12)
    assert_comes_back(model, normal(5, 8), path)


def test_a_file_of_format_1_decodes_as_when_it_was_written():
    model = af.load(Path(__file__).with_name("format-1.safetensors"))
    assert (type(model), model.layers, model.fitted.snr_db) == (af.AdaptiveALISTA, 8, 30)
    b = model.D[:, 1] - 2 * model.D[:, 7]
    early, final = torch.zeros(2, 24)
    early[[0, 1, 7]] = torch.tensor([-0.02872, 1.15564, -2.36265])
    final[[1, 7]] = torch.tensor([0.99658, -1.99527])
    torch.testing.assert_close(model(b, layers=2), early, rtol=0, atol=5e-5)
    torch.testing.assert_close(model(b), final, rtol=0, atol=5e-5)


def test_the_model_outlives_its_file(saved):
    model, b = af.load(saved), normal(5, 8)
    expected = model(b)
    with saved.open("r+b") as file:
        file.write(bytes(saved.stat().st_size))
    assert torch.equal(model(b), expected)


def test_load_takes_a_device(saved):
    model = af.load(saved, device="meta")
    assert model(torch.empty(5, 8, device="meta")).shape == (5, 12)
    with pytest.raises(ValueError, match="meta device"):
        model.save(saved)


def test_a_subclass_is_not_saved_as_its_base(path):
    class Mine(af.ALISTA):
        pass

    with pytest.raises(TypeError, match=r"Mine .* state_dict"):
        Mine(normal(8, 12)).save(path)


def test_every_truncation_is_refused(saved):
    whole = saved.read_bytes()
    for length in [*range(0, len(whole), 37), len(whole) - 1]:
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"model\.safetensors is truncated"):
            af.load(saved)


def test_a_changed_bit_is_refused(saved):
    content = bytearray(saved.read_bytes())
    content[-20] ^= 1
    saved.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        af.load(saved)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: torch.save({"a": torch.ones(2)}, path),
        lambda path: path.write_bytes(pickle.dumps(list(range(9)))),
        lambda path: safetensors.torch.save_file({"a": torch.ones(2)}, path),
        lambda path: safetensors.torch.save_file({"a": torch.ones(2)}, path, {"format": "pt"}),
    ],
)
def test_a_foreign_file_is_refused(write, path):
    write(path)
    with pytest.raises(ValueError, match="not a model that alista_fast saved"):
        af.load(path)


def test_a_newer_format_is_refused(path, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(file_format, "VERSION", 2)
        af.ALISTA(normal(8, 12), 2).save(path)
    with pytest.raises(ValueError, match=r"format version 2, .* reads version 1\. Upgrade"):
        af.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"model": "Future"}, "Future, which needs a newer"), ({"options": {"new": 1}}, "'new'")],
)
def test_an_unknown_model_or_option_is_refused(change, message, saved):
    file_format.write(saved, file_format.read(saved)._replace(**change))
    with pytest.raises(ValueError, match=message):
        af.load(saved)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        af.LISTA(normal(8, 12), 2).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_keeps_links_and_permissions(saved):
    ordinary, link = saved.with_name("ordinary"), saved.with_name("link")
    ordinary.touch()
    assert saved.stat().st_mode == ordinary.stat().st_mode
    saved.chmod(0o640)
    link.symlink_to(saved)
    af.LISTA(normal(8, 12), 2).save(link)
    assert link.is_symlink()
    assert type(af.load(saved)) is af.LISTA
    assert saved.stat().st_mode & 0o777 == 0o640


def test_only_an_ordinary_file_is_replaced(path):
    os.mkfifo(path)
    with pytest.raises(FileExistsError, match="not an ordinary file"):
        af.ALISTA(normal(8, 12), 2).save(path)
