import importlib
import subprocess
import sys
import tomllib
from fnmatch import fnmatch
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

_NEW_PACKAGES = """
import sys, torch
before = set(sys.modules)
import alista_fast.cli
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
print(*(name for name in set(sys.modules) - before if name.startswith("torch._dynamo")))
"""


def test_importing_loads_only_the_light_dependencies():
    output = subprocess.check_output([sys.executable, "-c", _NEW_PACKAGES], cwd=ROOT, text=True)
    assert set(output.split()) - {"array_api_compat", "safetensors", "tqdm"} == {"alista_fast"}


def test_the_type_marker_is_packaged():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    for name in ("py.typed", "_C.pyi"):
        assert (ROOT / "alista_fast" / name).is_file()
        assert any(fnmatch(name, pattern) for pattern in settings["package-data"]["alista_fast"])


@pytest.mark.parametrize("extra", ["dask", "sklearn"])
def test_a_missing_extra_says_how_to_install_it(extra, monkeypatch):
    for name in {extra, *(name for name in sys.modules if name.startswith(f"{extra}."))}:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, f"alista_fast.{extra}", raising=False)
    with pytest.raises(ModuleNotFoundError, match=rf"pip install '\.\[{extra}\]'"):
        importlib.import_module(f"alista_fast.{extra}")
