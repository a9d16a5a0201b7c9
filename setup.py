"""Hands the extension to ninja. Everything else about the package is in pyproject.toml."""

import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent))

from buildtools.cuda import find_nvcc
from buildtools.extension import build_extension


class BuildWithNinja(build_ext):
    def build_extension(self, ext: Extension) -> None:
        destination = Path(self.get_ext_fullpath(ext.name))
        destination.parent.mkdir(parents=True, exist_ok=True)
        self.copy_file(str(build_extension(find_nvcc())), str(destination))


setup(
    ext_modules=[Extension("alista_fast._C", sources=["csrc/bindings.cpp"])],
    cmdclass={"build_ext": BuildWithNinja},
)
