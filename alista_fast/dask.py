"""Decodes Dask arrays, block by block."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch

from alista_fast._extras import needs_extra

with needs_extra("dask"):
    import dask
    import dask.array as da

Decode = Callable[[np.ndarray], np.ndarray]


def decode(decoder: Decode, b: da.Array) -> da.Array:
    """Maps a decoder over the blocks of a Dask array, lazily.

    The decoder goes to each worker once. Each block runs on one thread, since Dask already runs
    as many blocks at once as there are cores.

    Args:
        decoder: A model, or any function from NumPy signals (..., N) to codes (..., M).
        b: Signals, (..., N). Blocks that split a signal are joined.

    Returns:
        Codes, (..., M), in the same blocks along the other axes.
    """
    if not isinstance(b, da.Array):
        raise TypeError(f"b is a {type(b).__name__}, but must be a dask.array.Array")
    if b.ndim == 0 or np.isnan(b.shape[-1]):
        raise ValueError(f"b has shape {b.shape}, but must have (..., N) with a known N")
    # One zero signal gives the codes' length and dtype, or an error now rather than on a worker.
    sample = decoder(np.zeros((1, b.shape[-1]), b.dtype))
    b = b.rechunk({b.ndim - 1: -1})
    # In a partial the model is pickled. Dask's own encoding of modules loses tuples' types.
    shared = dask.delayed(partial(decoder), traverse=False)
    return b.map_blocks(
        _decode_block,
        shared,
        chunks=(*b.chunks[:-1], sample.shape[-1:]),
        meta=np.empty((0,) * b.ndim, sample.dtype),
    )


def _decode_block(block: np.ndarray, decoder: Decode) -> np.ndarray:
    with _one_thread.held():
        return decoder(block)


class _OneThread:
    """Limits torch to one thread in each of the threads that are inside `held`.

    Torch's limit is the calling thread's, but also the default of new threads. So only a thread
    that finds nobody inside can read the limit to go back to.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = self._usual = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            limit = torch.get_num_threads()
            self._usual = self._usual if self._inside else limit
            self._inside += 1
            torch.set_num_threads(1)
        try:
            yield
        finally:
            with self._lock:
                self._inside -= 1
                torch.set_num_threads(self._usual)


_one_thread = _OneThread()
