"""Reads and writes image files at their full depth.

Pillow would cut 16-bit colour to 8 bits, so PNG and TIFF go through imagecodecs and tifffile.
"""

import zlib
from pathlib import Path
from typing import BinaryIO, NamedTuple

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, PngImagePlugin

TIFF_SUFFIXES = (".tif", ".tiff")
_OTHER_DEPTHS = {"I": np.uint16, "I;16": np.uint16, "F": np.float32}
_PNG_HEADER_BYTES = 33


class Picture(NamedTuple):
    """Pixels, (H, W, C): one or three colours, and then perhaps opacity."""

    pixels: np.ndarray
    colour_profile: bytes | None = None

    @property
    def colours(self) -> int:
        return 3 if self.pixels.shape[2] >= 3 else 1


def read_picture(path: Path) -> Picture:
    """Reads one grey or colour image, the right way up."""
    try:
        pixels, profile = _read_tiff(path) if path.suffix.lower() in TIFF_SUFFIXES else _read(path)
    except (OSError, RuntimeError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read {path}: {error}") from error
    if pixels.dtype.kind not in "iuf":
        raise ValueError(f"{path} has pixels of type {pixels.dtype}, but must be grey or colour")
    return Picture(np.atleast_3d(pixels), profile)


def _read(path: Path) -> tuple[np.ndarray, bytes | None]:
    with Image.open(path) as image:
        # A phone's JPEG may hold previews or depth maps after the photograph.
        if image.format != "MPO":
            _expect_one(getattr(image, "n_frames", 1))
        profile = None if image.mode == "CMYK" else image.info.get("icc_profile")
        image.load()  # This finds a truncated file.
        if image.format == "PNG":
            pixels = imagecodecs.png_decode(path.read_bytes())
        elif image.mode in _OTHER_DEPTHS:
            pixels = np.asarray(image).astype(_OTHER_DEPTHS[image.mode])
        else:
            mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
            pixels = np.asarray(image.convert(mode + "A" * image.has_transparency_data))
        return _upright(pixels, image.getexif().get(ExifTags.Base.Orientation)), profile


def _read_tiff(path: Path) -> tuple[np.ndarray, bytes | None]:
    with tifffile.TiffFile(path) as file:
        page, kinds = file.pages.first, tifffile.PHOTOMETRIC
        _expect_one(file.series[0].size // page.size)
        pixels = np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
        if page.photometric == kinds.PALETTE and page.colormap is not None:
            pixels = (page.colormap.T[pixels] >> 8).astype(np.uint8)
        elif page.photometric == kinds.MINISWHITE and pixels.dtype.kind == "u":
            pixels = 2**page.bitspersample - 1 - pixels
        elif page.photometric not in (kinds.MINISBLACK, kinds.RGB, kinds.YCBCR):
            raise ValueError(f"it is {kinds(page.photometric).name}, but must be grey or RGB")
        if page.samplesperpixel > (2 if page.photometric == kinds.MINISBLACK else 4):
            raise ValueError(f"it has {page.samplesperpixel} channels that are not colours")
        return _upright(pixels, page.tags.valueof("Orientation")), page.iccprofile


def _upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    """The pixels as a viewer shows them, given the Orientation tag of Exif and TIFF."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def _expect_one(count: int) -> None:
    if count > 1:
        raise ValueError(f"it holds {count} images, but must hold one")


def expect_fits(picture: Picture, path: Path) -> None:
    """Raises unless the format that `path` names can keep the picture's depth and opacity."""
    suffix, dtype = path.suffix.lower(), picture.pixels.dtype
    suffixes = list(TIFF_SUFFIXES)
    if dtype in (np.uint8, np.uint16):
        suffixes.append(".png")
    if dtype == np.uint8 and picture.pixels.shape[2] == picture.colours:
        suffixes += [".jpg", ".jpeg", ".bmp"]
    if suffix not in suffixes:
        raise ValueError(
            f"cannot write {path}: {picture.pixels.shape[2]} channels of {dtype} need one of "
            + ", ".join(suffixes)
        )


def write_picture(picture: Picture, suffix: str, file: BinaryIO) -> None:
    """Writes in the format of a suffix that `expect_fits` accepts."""
    pixels, profile = picture
    has_opacity = pixels.shape[2] > picture.colours
    pixels = np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if suffix.lower() in TIFF_SUFFIXES:
        tifffile.imwrite(
            file,
            pixels,
            photometric="rgb" if picture.colours == 3 else "minisblack",
            planarconfig="contig" if pixels.ndim == 3 else None,
            extrasamples=["unassalpha"] if has_opacity else None,
            iccprofile=profile,
        )
    elif pixels.dtype == np.uint16:
        encoded = imagecodecs.png_encode(pixels)
        file.write(encoded[:_PNG_HEADER_BYTES])
        if profile:  # imagecodecs writes none.
            PngImagePlugin.putchunk(file, b"iCCP", b"ICC Profile\0\0", zlib.compress(profile))
        file.write(encoded[_PNG_HEADER_BYTES:])
    else:
        kind = Image.registered_extensions()[suffix.lower()]
        Image.fromarray(pixels).save(file, kind, icc_profile=profile, quality=95)
