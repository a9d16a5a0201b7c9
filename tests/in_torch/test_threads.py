"""The kernels among threads, processes and signals."""

import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import alista_fast as af
from alista_fast._ops import native
from tests.in_torch.layers import Layer, layers, results, signals
from tests.models.table import dictionary

each_kernel = layers("alista", "adaptive-stages", "solve-adaptive", "lasso-fused", "op-conv")


class Watched:
    """Stands in for the extension, and calls `before` with each kernel's arguments."""

    def __init__(self, before):
        self.module, self.before = native.module, before

    def __getattr__(self, name):
        def run(*arguments):
            self.before(*arguments)
            getattr(self.module, name)(*arguments)

        return run


@each_kernel
def test_kernels_get_torchs_thread_count_in_any_python_thread(way, set_threads, monkeypatch):
    layer, counts = Layer(way), []
    monkeypatch.setattr(native, "module", Watched(lambda *given: counts.append(given[3])))
    for threads in (1, 3):
        set_threads(threads)
        counts.clear()
        results(layer, signals(3))
        with ThreadPoolExecutor(1) as pool:
            pool.submit(layer, signals(3)).result()
        assert set(counts) == {threads}


@each_kernel
def test_several_threads_share_a_layer(way):
    layer, batches = Layer(way), [signals(10 * size) for size in range(1, 9)]

    def work(b):
        with torch.no_grad():
            x = layer(b)
        return x, results(layer, b)

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(work, batches))
    torch.testing.assert_close(found, [work(b) for b in batches], rtol=0, atol=0)


@layers("adaptive")
@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader")
def test_forked_workers_decode_after_the_parent_has_used_its_threads(way, set_threads):
    set_threads(2)
    layer, b = Layer(way).requires_grad_(False), signals(4000)
    wanted = layer(b)
    loader = torch.utils.data.DataLoader(
        b.split(2000),
        None,
        collate_fn=layer,
        num_workers=2,
        multiprocessing_context="fork",
        timeout=60,
    )
    assert torch.equal(torch.cat(list(loader)), wanted)


@pytest.fixture
def _no_forced_switches():
    """Another thread then runs only when this one gives the GIL up."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    yield
    sys.setswitchinterval(before)


@pytest.fixture
def _ctrl_c():
    """A shell's background jobs start with it ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_no_forced_switches", "_ctrl_c")
def test_another_thread_runs_during_a_kernel_and_its_ctrl_c_ends_the_work_early(monkeypatch):
    D, b, steps = dictionary(), signals(3).repeat(100_000, 1), torch.full((1000,), 0.1)
    entered, outputs = threading.Event(), []

    def before(fields, *_):
        outputs.append(fields[-2].fill_(torch.nan))
        entered.set()

    def interrupt():
        entered.wait()
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(native, "module", Watched(before))
    other = threading.Thread(target=interrupt)
    other.start()
    with pytest.raises(KeyboardInterrupt):
        af.functional.alista(b, D, D, steps, steps, engine="fused")
    other.join()
    (codes,) = outputs
    assert codes[0].isfinite().all()
    assert codes[-1].isnan().all()
