import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from scipy.ndimage import gaussian_filter
from skimage import data

import alista_fast as af
from alista_fast.cli import main, pictures

COLOUR = data.astronaut()[90:154, 180:260]
GREY = COLOUR[..., 1]


def noisy(clean, peak=255):
    noise = np.random.default_rng(0).normal(0, 12, clean.shape)
    return ((clean + noise) * peak / 255).round().clip(0, peak).astype(np.min_scalar_type(peak))


def error(found, clean, peak=255):
    return np.sqrt(np.mean((found * (255 / peak) - clean) ** 2))


def denoised(name, *options):
    assert main(["denoise", name, "-o", "out.png", *options]) == 0
    return imagecodecs.imread("out.png")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    imagecodecs.imwrite("grey.png", noisy(GREY))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("peak", [255, 4095, 65535])
@pytest.mark.parametrize("clean", [GREY, COLOUR], ids=["grey", "colour"])
def test_needs_only_the_image(clean, peak, suffix):
    given = noisy(clean, peak)
    imagecodecs.imwrite(f"photo{suffix}", given)
    assert main(["denoise", f"photo{suffix}"]) == 0
    found = imagecodecs.imread(f"photo-denoised{suffix}")
    assert (found.shape, found.dtype) == (given.shape, given.dtype)
    blurs = [gaussian_filter(given * 1.0, width, axes=(0, 1)) for width in np.arange(0, 2, 0.1)]
    assert error(found, clean, peak) < min(error(blur, clean, peak) for blur in blurs)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.bmp", lambda name, x: Image.fromarray(x).save(name)),
        ("a.pgm", lambda name, x: Image.fromarray(x).save(name)),
        ("a.png", lambda name, x: Image.fromarray(x).convert("RGB").save(name)),
        ("a.png", lambda name, x: Image.fromarray(x).convert("P").save(name)),
        ("a.tif", lambda name, x: Image.fromarray(x).convert("P").save(name)),
        ("a.TIF", lambda name, x: tifffile.imwrite(name, x, compression="lzw", byteorder=">")),
        ("a.tif", lambda name, x: tifffile.imwrite(name, 255 - x, photometric="miniswhite")),
        ("a.tif", lambda name, x: tifffile.imwrite(name, np.stack([x] * 3), photometric="rgb")),
    ],
)
def test_the_same_picture_saved_otherwise(name, save):
    save(name, noisy(GREY))
    assert (np.atleast_3d(denoised(name)) == denoised("grey.png")[..., None]).all()


def test_keeps_opacity_and_the_colour_profile():
    Image.fromarray(np.dstack([noisy(COLOUR), GREY])).save("a.png", icc_profile=b"profile")
    np.testing.assert_array_equal(denoised("a.png")[..., 3], GREY)
    with Image.open("out.png") as image:
        assert image.info["icc_profile"] == b"profile"


def test_a_rotated_photograph_stays_upright():
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    Image.fromarray(np.rot90(COLOUR)).save("a.jpg", exif=exif, quality=95)
    assert error(denoised("a.jpg"), COLOUR) < 4


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "colour"])
def test_every_orientation_is_applied(pixels, name, orientation):
    image = Image.fromarray(pixels)
    image.getexif()[0x0112] = orientation
    image.save(name, exif=image.getexif())
    np.testing.assert_array_equal(
        denoised(name, "--noise-std", "0"), ImageOps.exif_transpose(image)
    )


def test_a_deep_png_keeps_the_colour_profile():
    given = noisy(COLOUR, 65535)
    tifffile.imwrite("a.tif", given, iccprofile=b"profile")
    np.testing.assert_array_equal(denoised("a.tif", "--noise-std", "0"), given)
    with Image.open("out.png") as image:
        assert image.info["icc_profile"] == b"profile"


def test_given_level_and_model(capsys):
    np.testing.assert_array_equal(denoised("grey.png", "--noise-std", "0"), noisy(GREY))
    model = af.ConvALISTA(af.dct_filters(2, channels=3), 2)
    model.save("model")
    imagecodecs.imwrite("a.png", noisy(COLOUR))
    expected = model.denoise(noisy(COLOUR).transpose(2, 0, 1), 12).round().clip(0, 255)
    found = denoised("a.png", "--model", "model", "--noise-std", "12")
    np.testing.assert_allclose(found.transpose(2, 0, 1), expected, atol=1)
    assert "level 12 (given)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("grey.png -o ./grey.png", "would overwrite"),
        ("grey.png", "exists already"),
        ("deep.png -o out.jpg", "uint16 need one of"),
        ("stack.tif", "holds 5 images"),
        ("half.png", "half.png"),
        ("missing.png", "missing.png"),
        ("grey.png -o out.png --noise-std -1", "noise_std is -1"),
    ],
)
def test_errors_change_no_file(arguments, message, tmp_path, capsys):
    imagecodecs.imwrite("deep.png", noisy(GREY, 65535))
    tifffile.imwrite("stack.tif", np.stack([GREY] * 5))
    (tmp_path / "half.png").write_bytes((tmp_path / "grey.png").read_bytes()[:999])
    (tmp_path / "grey-denoised.png").write_text("earlier work")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["denoise", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_interruption_leaves_no_output(tmp_path, monkeypatch):
    def write_half(picture, suffix, file):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(pictures, "write_picture", write_half)
    assert main(["denoise", "grey.png"]) != 0
    assert [path.name for path in tmp_path.iterdir()] == ["grey.png"]
