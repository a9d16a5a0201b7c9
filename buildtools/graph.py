"""Writes the steps of a build as a ninja file, and runs them."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import ninja

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path("build/native")


def sources(pattern: str) -> list[Path]:
    """The files that match, relative to the root, where ninja runs."""
    return sorted(path.relative_to(ROOT) for path in ROOT.glob(pattern))


def log_of(output: Path) -> Path:
    """Where a step that keeps its messages has put them."""
    return ROOT / f"{output}.log"


class Graph:
    """Steps whose outputs lie under build/. Graphs that have a step in common share its output."""

    def __init__(self, name: str) -> None:
        self._file = ROOT / BUILD / f"{name}.ninja"
        self._steps: list[tuple[Path, str, list[Path], dict[str, list[str]]]] = []

    def compile(self, source: Path, folder: str, command: list[str], log: bool = False) -> Path:
        output = BUILD / folder / source.with_suffix(".o")
        self._steps.append((output, "logged" if log else "compile", [source], {"tool": command}))
        return output

    def link(self, module: str, objects: list[Path], command: list[str], flags: list[str]) -> Path:
        output = BUILD / f"{module}.so"
        self._steps.append((output, "link", objects, {"tool": command, "flags": flags}))
        return output

    def run(self) -> None:
        """Brings every output up to date."""
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with self._file.open("w") as file:
            self._write(ninja.Writer(file))  # type: ignore[arg-type]  # Its stub is wrong.
        program = shutil.which("ninja", path=ninja.BIN_DIR) or "ninja"
        jobs = ["-j", os.environ["MAX_JOBS"]] if os.environ.get("MAX_JOBS") else []
        if subprocess.run([program, "-f", self._file, *jobs], cwd=ROOT).returncode != 0:
            # setuptools reports this kind without a traceback to bury the compiler's message.
            raise ChildProcessError(f"{self._file.stem} failed to build; see the messages above")

    def _write(self, writer: ninja.Writer) -> None:
        writer.variable("builddir", str(BUILD))
        # Depfiles stay on disk: ninja's own database would forget those of the other graphs.
        compile_ = "$tool -MMD -MF $out.d -c $in -o $out"
        logged = f"{compile_} 2> $out.log || (cat $out.log; false)"
        writer.rule("compile", compile_, "compile $out", depfile="$out.d")
        writer.rule("logged", logged, "compile $out", depfile="$out.d")
        writer.rule("link", "$tool $in $flags -o $out", "link $out")
        for output, rule, inputs, words in self._steps:
            variables = {name: ninja.escape(shlex.join(value)) for name, value in words.items()}
            writer.build([str(output)], rule, list(map(str, inputs)), variables=variables)
