import os
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster

import alista_fast as af
from alista_fast.dask import decode

D = np.random.default_rng(0).standard_normal((8, 12))


def signals(*batch):
    return np.random.default_rng(1).standard_normal((*batch, 8))


def test_two_worker_processes_give_the_codes_of_one_call():
    decoder, b = af.AdaptiveALISTA(D, 3), signals(40)

    def where_it_ran(block):
        return np.tile([os.getpid(), torch.get_num_threads()], (len(block), 1))

    # The scheduler serves HTTP even without a dashboard, so that gets a free port.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=scheduler
    )
    with cluster, Client(cluster) as client:
        halves = [
            client.scatter(h, w) for h, w in zip(np.split(b, 2), client.nthreads(), strict=True)
        ]
        lazy = da.concatenate([da.from_delayed(half, (20, 8), b.dtype) for half in halves])
        np.testing.assert_allclose(decode(decoder, lazy).compute(), decoder(b), atol=1e-12)
        by_hand = lazy.map_blocks(decoder, chunks=(20, 12), dtype=b.dtype)
        np.testing.assert_allclose(by_hand.compute(), decoder(b), atol=1e-12)
        processes, threads = decode(where_it_ran, lazy).compute().T
    assert len(set(processes) - {os.getpid()}) == 2
    assert set(threads) == {1}


@pytest.mark.parametrize(("batch", "chunks"), [((), 3), ((7,), (2, 3)), ((3, 5), (2, 2, 8))])
@pytest.mark.parametrize("dictionary", [D, D + 1j * D[::-1]])
def test_any_blocks_give_the_same_codes(batch, chunks, dictionary):
    decoder, b = af.AdaptiveALISTA(dictionary, 3), signals(*batch)
    lazy, expected = decode(decoder, da.from_array(b, chunks)), decoder(b)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(lazy.compute(), expected, atol=1e-12)


def test_dasks_threads_use_one_core_each_and_leave_the_limit_alone():
    def threads(block):
        return np.full((len(block), 1), torch.get_num_threads())

    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        lazy = decode(threads, da.from_array(signals(40), (1, 8)))
        assert set(lazy.compute(scheduler="threads", num_workers=4).flat) == {1}
        assert set(lazy.compute(scheduler="synchronous").flat) == {1}
        with ThreadPoolExecutor(1) as new_thread:
            assert new_thread.submit(torch.get_num_threads).result() == 3
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


def test_a_wrong_length_is_refused_before_computing():
    with pytest.raises(ValueError, match=r"must have \(\.\.\., 8\)"):
        decode(af.AdaptiveALISTA(D, 3), da.zeros((4, 9)))
