"""Says how to install an optional dependency that is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps the imports that one of the package's extras provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.msg}. To install it, run `pip install '.[{extra}]'` in alista_fast's "
            "source folder",
            name=error.name,
        ) from error
