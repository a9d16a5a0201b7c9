"""The code in the README and on the manual's first page runs as written."""

import re
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[1]


def run_page(page):
    names = {}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
            exec(block, names)
    return names


@pytest.mark.parametrize("page", ["README.md", "docs/index.md"])
def test_page_recovers_its_codes(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_page(page)
    codes, x = (torch.as_tensor(names[name]) for name in ("codes", "x"))
    assert (codes - x).norm() < 0.02 * x.norm()
