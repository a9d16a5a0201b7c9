"""Everything that can run the kernels here. The `backend` fixture goes through them.

A test that takes `backend` runs on each instruction set, on the emulator in two thread orders, and
on a GPU where there is one. `@pytest.mark.backends(...)` asks for other names or groups, such as
`"fastest", "emulator-reverse", "cuda"`.
"""

from dataclasses import dataclass

import pytest
import torch

from alista_fast._ops import native
from tests.emulator.build import SANITIZING
from tests.emulator.controls import load_emulator

GROUPS = {
    "cpu": native.INSTRUCTION_SETS,
    "fastest": native.INSTRUCTION_SETS[-1:],
    # Which memory a kernel touches does not depend on the order.
    "emulator": ("emulator-reverse",) if SANITIZING else ("emulator-forward", "emulator-reverse"),
    "cuda": ("cuda",) if torch.cuda.is_available() and not SANITIZING else (),
}
DEFAULT = ("cpu", "emulator", "cuda")


@dataclass(frozen=True)
class Backend:
    name: str

    @property
    def device(self) -> torch.device:
        """Where the test's tensors belong."""
        return torch.device("cuda" if self.name == "cuda" else "cpu")

    @property
    def is_emulator(self) -> bool:
        return self.name.startswith("emulator-")

    def activate(self, monkeypatch: pytest.MonkeyPatch) -> None:
        """Sends the ops on this backend's device to it."""
        if self.name == "cuda":
            if obstacle := native.cuda_obstacle():
                pytest.skip(obstacle)
            return
        if self.is_emulator or SANITIZING:
            monkeypatch.setattr(native, "module", load_emulator().module)
        if self.is_emulator:
            load_emulator().configure(self.name.removeprefix("emulator-"))
        kernels = "cuda" if self.is_emulator else self.name
        monkeypatch.setattr(native, "host_backend", native.BACKENDS.index(kernels))


def backend_names(wanted: tuple[str, ...]) -> list[str]:
    """Expands the groups, and leaves out what this machine cannot run."""
    names = dict.fromkeys(name for entry in wanted for name in GROUPS.get(entry, [entry]))
    lacking = set(native.BACKENDS) - {*GROUPS["cpu"], *GROUPS["cuda"]}
    return [name for name in names if name not in lacking]
