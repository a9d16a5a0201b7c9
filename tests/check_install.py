"""Installs the package as users do, each time in a new environment outside the checkout.

A case is ROUTE-TOOLCHAIN, and runs the demo. The routes are an sdist, a wheel built from it, and a
git URL of the last commit. The toolchains are `cpu` (no nvcc on the path), `nvcc`, and `serial` (a
compiler without OpenMP). Each case compiles everything, so this is not in the default suite.

    python tests/check_install.py                                  # every case
    python tests/check_install.py wheel-cpu --torch 2.11.0 2.16.0  # and the op tests on that wheel
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import venv
from functools import cached_property
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CASES = [f"{r}-{t}" for t in ("cpu", "nvcc", "serial") for r in ("wheel", "sdist", "git")]

_WITHOUT_OPENMP = """#!/bin/sh
case " $* " in *" -fopenmp "*) echo "unsupported option -fopenmp" >&2 && exit 1 ;; esac
exec {compiler} "$@"
"""


class Checker:
    def __init__(self, folder, share_packages):
        self.folder, self.share_packages = folder, share_packages
        self.wheels = {}

    def run(self, *command, toolchain=None, cwd=None):
        """Returns the command's output, or stops with it."""
        print("   ", shlex.join(map(str, command)), flush=True)
        done = subprocess.run(
            command,
            cwd=cwd or self.folder,
            env=self.variables(toolchain),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        expect(done.returncode == 0, done.stdout)
        return done.stdout

    def variables(self, toolchain):
        dropped = ("PYTHONPATH", "CUDA_HOME", "ALISTA_FAST_CUDA")
        variables = {name: value for name, value in os.environ.items() if name not in dropped}
        if toolchain in ("cpu", "serial"):
            variables["PATH"] = self.path_without_nvcc
        if toolchain == "serial":
            wrapper = self.folder / "c++-without-openmp"
            wrapper.write_text(_WITHOUT_OPENMP.format(compiler=os.environ.get("CXX", "c++")))
            wrapper.chmod(0o755)
            variables["CXX"] = str(wrapper)
        return variables

    @cached_property
    def path_without_nvcc(self):
        """The PATH, where a folder that has nvcc gives way to links to its other programs."""
        folders = list(map(Path, os.get_exec_path()))
        for index, folder in enumerate(folders):
            if (folder / "nvcc").exists():
                folders[index] = Path(tempfile.mkdtemp(dir=self.folder))
                for program in set(folder.iterdir()) - {folder / "nvcc"}:
                    (folders[index] / program.name).symlink_to(program)
        return os.pathsep.join(map(str, folders))

    def environment(self, name, shared=False):
        """Makes an environment, and returns its folder of programs."""
        home = self.folder / name
        venv.create(home, with_pip=True, symlinks=True)
        if shared:
            (packages,) = home.glob("lib/*/site-packages")
            (packages / "shared.pth").write_text(sysconfig.get_path("purelib"))
        return home / "bin"

    @cached_property
    def tools(self):
        programs = self.environment("tools")
        self.run(programs / "pip", "install", "build")
        return programs

    @cached_property
    def sdist(self):
        self.run(self.tools / "python", "-m", "build", "--sdist", "--outdir", "sdist", ROOT)
        return next(self.folder.glob("sdist/*.tar.gz"))

    def wheel(self, toolchain):
        if toolchain not in self.wheels:
            out = self.folder / f"built-{toolchain}"
            pip = (self.tools / "pip", "wheel", "--no-deps", "--wheel-dir", out, self.sdist)
            self.run(*pip, "--no-cache-dir", toolchain=toolchain)
            self.wheels[toolchain] = next(out.glob("*.whl"))
        return self.wheels[toolchain]

    def check_demo(self, case):
        route, toolchain = case.split("-")
        expect(toolchain != "nvcc" or shutil.which("nvcc"), "there is no nvcc on the PATH")
        source = f"git+{ROOT.as_uri()}"
        if route != "git":
            source = self.sdist if route == "sdist" else self.wheel(toolchain)
        programs = self.environment(case, self.share_packages)
        alone = ("--no-deps", "--ignore-installed") if self.share_packages else ()
        # A cached wheel would stand in for the build that is under test.
        self.run(programs / "pip", "install", "--no-cache-dir", *alone, source, toolchain=toolchain)

        (package,) = programs.parent.glob("lib/*/site-packages/alista_fast")
        expect((package / "py.typed").exists(), "py.typed was not installed")
        (extension,) = package.glob("_C*.so")
        has_openmp = b"omp.so" in extension.read_bytes()
        expect(has_openmp == (toolchain != "serial"), f"OpenMP is linked: {has_openmp}")
        info = self.run(programs / "alista-fast", "info", toolchain=toolchain)
        expect(("no CUDA kernels" in info) == (toolchain != "nvcc"), info)
        print(self.run(programs / "alista-fast", "demo", toolchain=toolchain))
        shutil.rmtree(programs.parent)

    def check_ops(self, version, toolchain):
        programs = self.environment(f"torch-{version}")
        self.run(programs / "pip", "install", f"torch=={version}", f"{self.wheel(toolchain)}[test]")
        with tarfile.open(self.sdist) as archive:
            archive.extractall(programs.parent / "source", filter="data")
        (source,) = programs.parent.glob("source/*")
        shutil.rmtree(source / "alista_fast")  # so that only the wheel can be imported
        tests = ("-m", "pytest", "-q", "tests/ops", "-k", "not emulator")
        print(self.run(programs / "python", *tests, cwd=source).splitlines()[-1])
        shutil.rmtree(programs.parent)


def expect(condition, message):
    if not condition:
        sys.exit(f"FAILED: {message}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", default=CASES, metavar="CASE", help=", ".join(CASES))
    add("--torch", nargs="+", default=[], metavar="VERSION", help="where the op tests run")
    add("--share-packages", action="store_true", help="give the demo this Python's dependencies")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(unknown)}")

    with tempfile.TemporaryDirectory(prefix="alista-install-") as folder:
        checker = Checker(Path(folder), arguments.share_packages)
        for case in arguments.cases:
            print(case, flush=True)
            checker.check_demo(case)
        for version in arguments.torch:
            print(f"op tests on torch {version}", flush=True)
            checker.check_ops(version, next(iter(checker.wheels), "cpu"))
    print("passed")


if __name__ == "__main__":
    main()
