"""The bytes of a model file: safetensors, with a description of the model in its metadata."""

import json
import os
import zlib
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from alista_fast.atomic import replacing

NAME = "alista_fast"
VERSION = 1

PathLike = str | os.PathLike[str]


class Contents(NamedTuple):
    """A model's class name, its constructor's options, and its state with parameters as such."""

    model: str
    options: dict[str, Any]
    state: dict[str, Tensor]


def write(path: PathLike, contents: Contents) -> None:
    """Writes the file atomically."""
    state = contents.state
    tensors = {name: _as_stored(tensor) for name, tensor in state.items()}
    description = {
        "model": contents.model,
        "options": contents.options,
        "complex": [name for name, tensor in state.items() if tensor.is_complex()],
        "parameters": {n: t.requires_grad for n, t in state.items() if isinstance(t, nn.Parameter)},
    }
    text = json.dumps(description, default=lambda number: number.item())  # NumPy's scalars
    metadata = {
        "format": NAME,
        "format_version": str(VERSION),
        "description": text,
        "crc32": _checksum(text, tensors),
    }
    with replacing(path) as file:
        file.write(safetensors.torch.save(tensors, metadata))


def read(path: PathLike) -> Contents:
    """Reads a file onto the CPU, or says what is wrong with it."""
    with open(path, "rb") as raw:  # Also gives Python's own errors for a path that is no file.
        start = raw.read(9)
    if start[8:] not in (b"{", b""):
        raise ValueError(f"{path} is not a model that alista_fast saved: it is not safetensors")
    try:
        with safetensors.safe_open(os.fspath(path), framework="pt") as file:
            metadata, names = file.metadata() or {}, file.keys()
            _expect_ours(path, metadata)
            # Copies, so that the model does not depend on the mapped file.
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is truncated or damaged: {error}") from None
    text = metadata.get("description", "")
    if metadata.get("crc32") != _checksum(text, tensors):
        raise ValueError(f"{path} is damaged: its contents do not match their checksum")

    description = json.loads(text)
    for name in description["complex"]:
        tensors[name] = torch.view_as_complex(tensors[name])
    for name, requires_grad in description["parameters"].items():
        tensors[name] = nn.Parameter(tensors[name], requires_grad)
    return Contents(description["model"], description["options"], tensors)


def _expect_ours(path: PathLike, metadata: dict[str, str]) -> None:
    if metadata.get("format") != NAME:
        raise ValueError(f"{path} is a safetensors file, but not a model that alista_fast saved")
    if (version := metadata.get("format_version")) != str(VERSION):
        raise ValueError(
            f"{path} has format version {version}, but this alista_fast reads version {VERSION}. "
            "Upgrade alista_fast to read files from a newer one"
        )


def _as_stored(tensor: Tensor) -> Tensor:
    """A packed copy. Complex numbers become pairs, since safetensors has no complex128."""
    copy = tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
    return torch.view_as_real(copy) if copy.is_complex() else copy


def _checksum(description: str, tensors: dict[str, Tensor]) -> str:
    value = zlib.crc32(description.encode())
    for name in sorted(tensors):
        value = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, value)
    return f"{value:08x}"
