"""The emulator runs right kernels rightly, and exposes wrong ones. The kernels are in probes.cu."""

import ctypes
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from buildtools.graph import ROOT
from tests.emulator.build import SANITIZING
from tests.emulator.controls import ORDERS, load_emulator
from tests.sanitize import sanitizer_environment

THREADS = np.arange(64)
LANES = THREADS % 32

pytestmark = pytest.mark.sanitized


def probe(kernel, order="forward", device=0, **options):
    emulator = load_emulator()
    emulator.configure(order, **options)
    out = np.zeros((8, THREADS.size))
    address = ctypes.c_void_p(out.ctypes.data)
    if fault := emulator.library.emulator_probe(kernel.encode(), address, device):
        raise RuntimeError(fault.decode())
    return out


@pytest.mark.parametrize("order", ORDERS)
def test_a_barrier_publishes_shared_memory_and_its_absence_shows(order):
    assert_array_equal(probe("mirror", order)[0], THREADS[::-1])
    (barrier,) = load_emulator().barriers()
    assert np.isnan(probe("mirror", order, drop=barrier)[0]).sum() == 32


def test_a_shuffle_does_not_hide_a_race_between_warps():
    assert_array_equal(probe("race_behind_a_shuffle", "forward")[0], 7)
    assert np.isnan(probe("race_behind_a_shuffle", "reverse")[0, 32:]).all()


def test_shared_memory_is_poisoned_for_each_block():
    assert np.isnan(probe("read_previous_block")[0]).all()


@pytest.mark.parametrize("order", ORDERS)
def test_exchanges_follow_the_programming_guide(order):
    votes = (THREADS % 3 == 0) * 2.0**LANES
    expected = [
        THREADS // 8 * 8 + 11 % 8,
        THREADS ^ 5,
        np.where(LANES + 3 < 32, THREADS + 3, THREADS),
        np.where(THREADS % 16 >= 2, THREADS - 2, THREADS),
        np.where(LANES < 16, THREADS - LANES, np.nan),
        votes.reshape(4, 16).sum(axis=1).repeat(16),
        THREADS >= 32,
        np.full(64, 22),
    ]
    assert_array_equal(probe("exchanges", order), expected)


def test_the_order_is_the_one_chosen():
    def turns(order, seed=1):
        return probe("number_the_turns", order, seed=seed).ravel()[1:129].tolist()

    assert turns("forward") == list(range(128))
    assert turns("reverse") == turns("forward")[::-1]
    assert sorted(turns("shuffle")) == turns("forward")
    assert turns("shuffle", seed=1) == turns("shuffle", seed=1) != turns("shuffle", seed=2)


@pytest.mark.parametrize(
    ("kernel", "fault"),
    [
        ("miss_a_shuffle", r"missed an exchange: thread 0 waits at .*probes.cu:\d+.* 5 has exited"),
        ("reach_another_shuffle", "missed an exchange: thread 0 waits at .* thread 1 waits at"),
        ("shuffle_outside_the_mask", "thread 1 waits at .* with mask 1, which leaves it out"),
        ("miss_a_barrier", "divergent barrier: thread 0 waits at .* thread 32 has exited"),
        ("reach_another_barrier", "divergent barrier: thread 0 waits at .* thread 32 waits at"),
    ],
)
def test_divergence_is_an_error_and_leaves_the_emulator_usable(kernel, fault):
    with pytest.raises(RuntimeError, match=fault):
        probe(kernel)
    assert_array_equal(probe("mirror")[0], THREADS[::-1])


def test_a_launch_selects_the_device_and_restores_the_callers():
    assert probe("report_device", device=1)[0, 0] == 1
    with pytest.raises(RuntimeError, match="select the tensors' device: invalid device ordinal"):
        probe("report_device", device=2)


@pytest.mark.skipif(SANITIZING, reason="the sanitizer would end the process")
def test_a_write_past_shared_memory_is_an_error():
    with pytest.raises(RuntimeError, match="past the end of shared memory"):
        probe("overflow_shared")


@pytest.mark.skipif(not SANITIZING, reason="part of ./run sanitize")
@pytest.mark.parametrize(
    ("kernel", "report"), [("overflow_shared", "heap-buffer-overflow"), ("misalign", "misaligned")]
)
def test_the_sanitizers_see_into_kernels(kernel, report):
    script = f"from tests.emulator.test_emulator import probe; probe({kernel!r})"
    child = subprocess.run(
        [sys.executable, "-c", script],
        cwd=ROOT,
        env=sanitizer_environment(),
        capture_output=True,
        text=True,
    )
    assert child.returncode != 0
    assert report in child.stderr
    assert "probes.cu" in child.stderr
