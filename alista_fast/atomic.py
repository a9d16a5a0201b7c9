"""Writes a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Opens a hidden file, which takes the place of `path` if the block ends without an error."""
    expect_writable(path)
    target = Path(path).resolve()  # A link stays a link.
    # Not from tempfile, whose files only their owner can read.
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def expect_writable(path: str | os.PathLike[str]) -> None:
    """Raises unless a file can be written there, so that no long computation is lost."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise FileExistsError(f"cannot write {path}: it exists, and is not an ordinary file")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: permission denied")
