"""A model's dictionary that is a `LinearOperator`."""

from typing import Any

import torch
from torch import Tensor

from alista_fast._ops.matrices import Matrices
from alista_fast._ops.operators import LinearOperator, ScaledOperator
from alista_fast._ops.precision import real_dtype
from alista_fast.models.dictionary import Dictionary, refill
from alista_fast.models.probing import atom_norms, sampled_atoms


class OperatorDictionary(Dictionary):
    """Holds an operator, which is its own W in every stage: a solve would need its matrix.

    Only the scale of its atoms is prepared. If the operator changes later, the layers follow it.
    """

    samples: Tensor  # the squared magnitudes of a few atoms' entries

    @torch.no_grad()
    def _hold(self, D: LinearOperator) -> None:
        self.operator, self.is_learned, self.is_complex = D, False, D.is_complex()
        self.measurements, self.atoms = D.shape
        norms = atom_norms(D)
        self._probed = torch.where(norms == 0, 0, 1 / norms), sampled_atoms(D).abs().square()
        # There are no entries to hold, but this follows the model's dtype and device.
        self.register_buffer("_D", torch.empty(0, dtype=real_dtype(D.dtype), device=D.device))
        self.register_buffer("samples", None, persistent=False)

    def as_given(self) -> Any:
        return ScaledOperator(self.operator, 1, self.dtype, self.device)

    def matrices(self) -> tuple[list[Matrices], Tensor | None]:
        inverse_norms: Any = self._inverse_norms
        atoms = ScaledOperator(self.operator, inverse_norms, self.dtype, self.device)
        return [Matrices(atoms, atoms, density=self.density)] * len(self.stages), inverse_norms

    def _prepare(self) -> None:
        self.revision += 1
        for name, values in zip(("_inverse_norms", "samples"), self._probed, strict=True):
            refill(self, name, values.to(self.device, real_dtype(self.dtype), copy=True))
