"""Two gloo processes on loopback, against one process."""

import datetime
import os
import warnings

import pytest
import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

import alista_fast as af
from bench.problems import gaussian_dictionary, measure, sparse_codes

D = gaussian_dictionary(20, 40).double()
CODES = sparse_codes(400, 40).double() * torch.logspace(0, -2, 40)


def own_loop(model, rows):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(3):
        optimiser.zero_grad()
        (model(measure(CODES, D, 30)[rows]) - CODES[rows]).square().mean().backward()
        optimiser.step()
    return model


def scenarios(wrap, rank=0, ranks=1):
    """The state after each way of training."""

    def fitted(kind, **options):
        return af.fit(wrap(kind(D, 4)), steps=25, **options)

    rows, uneven = slice(rank, None, ranks), CODES[: 100 + 200 * rank]
    with warnings.catch_warnings(action="ignore", category=af.FitWarning):
        models = {
            "fit": fitted(af.AdaptiveALISTA, sparsity=0.1),
            "fit to codes": fitted(af.AdaptiveALISTA, codes=CODES, snr_db=30),
            "fit ALISTA": fitted(af.ALISTA, sparsity=0.1, snr_db=30),
            "own loop after fit": own_loop(fitted(af.AdaptiveALISTA, codes=CODES), rows),
            "own loop, learned D": own_loop(wrap(af.ALISTA(torch.nn.Parameter(D * 1), 4)), rows),
            "unlike pairs": fitted(
                af.AdaptiveALISTA, codes=uneven, signals=measure(uneven, D, 20 + 180 * rank)
            ),
            "unlike signals": fitted(af.ALISTA, signals=measure(uneven, D, 30), seed=rank),
        }
    return {name: getattr(model, "module", model).state_dict() for name, model in models.items()}


def run_rank(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    distributed.init_process_group(
        "gloo", f"file://{folder}/store", datetime.timedelta(minutes=2), world_size=2, rank=rank
    )
    torch.save(scenarios(DistributedDataParallel, rank, 2), f"{folder}/{rank}.pt")
    distributed.destroy_process_group()


@pytest.mark.skipif(not distributed.is_gloo_available(), reason="this torch has no gloo")
def test_two_processes_agree_with_each_other_and_with_one(tmp_path):
    torch.multiprocessing.spawn(run_rank, (str(tmp_path),), nprocs=2)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert_close(first, second, rtol=0, atol=0, equal_nan=True)
    for name, alone in scenarios(lambda model: model).items():
        if not name.startswith("unlike"):
            assert_close({name: first[name]}, {name: alone}, rtol=1e-5, atol=1e-5, equal_nan=True)
