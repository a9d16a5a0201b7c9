"""A model's dictionary, and everything that is prepared from it.

A fixed D is private, so what is prepared from it can go stale only through `load_state_dict` or
`.to()`, and both prepare it again. A learned D can change unseen, so nothing of it is kept.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from alista_fast._ops.arrays import as_tensor
from alista_fast._ops.checks import expect_finite, is_at_hand
from alista_fast._ops.choice import gram_fits
from alista_fast._ops.matrices import FusedMatrices, Matrices, fuse, padded_rows
from alista_fast._ops.native import has_kernels
from alista_fast._ops.precision import real_dtype, working_dtype
from alista_fast._ops.products import widened
from alista_fast.models.observed import weights_for
from alista_fast.weights.atoms import column_dots, one_if_zero, unit_atoms

# b W loses about this factor of float32's precision before it is summed in float64 instead.
_MOST_WEIGHT_NORM = 4.0


class Stage(NamedTuple):
    """From `first_layer` on, W is analytic with this ridge. An infinite ridge gives D itself."""

    first_layer: int = 0
    ridge: float = 0.0


class Dictionary(nn.Module):
    """Holds D. The layers work on its atoms scaled to norm 1, with one W for each stage."""

    _D: Tensor
    _inverse_norms: Tensor | None
    revision = 0  # how often it has been prepared

    def __init__(self, D: Any, stages: Sequence[Stage], density: float) -> None:
        super().__init__()
        self._hold(D)
        self.register_buffer("_inverse_norms", None, persistent=False)
        self._prepared = nn.ModuleList()
        self.configure(stages, density)

    def _hold(self, D: Any) -> None:
        given = as_tensor("D", D)
        if given.ndim != 2 or 0 in given.shape:
            raise ValueError(
                f"D has shape {tuple(given.shape)}, but must have (N, M), both positive"
            )
        expect_finite("D", given)
        self.measurements, self.atoms = given.shape
        self.is_complex = given.is_complex()
        self.is_learned = isinstance(D, nn.Parameter)
        if self.is_learned:
            self._D = D
        else:
            copy = given.detach().to(working_dtype(given.dtype), copy=True).contiguous()
            # As pairs of reals, since Module.to(torch.float32) would drop an imaginary part.
            self.register_buffer("_D", torch.view_as_real(copy) if self.is_complex else copy)

    def configure(self, stages: Sequence[Stage], density: float) -> None:
        """Sets the stages, and the share of non-zeros from which an engine is chosen."""
        for stage in stages:
            if not stage.ridge >= 0:
                raise ValueError(f"ridge is {stage.ridge}, but must not be negative")
        self.stages, self.density = tuple(stages), density
        self._prepare()

    @property
    def dtype(self) -> torch.dtype:
        """What the layers compute in."""
        dtype = working_dtype(self._D.dtype)
        return torch.promote_types(dtype, torch.complex64) if self.is_complex else dtype

    @property
    def device(self) -> torch.device:
        """Where the layers run."""
        return self._D.device

    def as_given(self) -> Tensor:
        """The parameter if D is learned, and otherwise a copy."""
        return self._D if self.is_learned else self._working().clone()

    def matrices(self) -> tuple[list[Matrices], Tensor | None]:
        """Each stage's matrices, and the factors that turn their codes into codes for D as given.

        The factors are None if the atoms have norm 1 already.
        """
        # torch.func.functional_call can put another tensor in a fixed D's place. So does a tracer,
        # but it replaces what was prepared too.
        if not self.is_learned and (
            torch.compiler.is_compiling() or self._buffers["_D"] is self._source[0]
        ):
            prepared: Any = self._modules["_prepared"]
            stages = [stage.matrices(self.density) for stage in prepared._modules.values()]
            return stages, self._buffers["_inverse_norms"]
        if is_at_hand(self._D):
            expect_finite("D", self._D)
        atoms, inverse_norms = normalised(self._solvable())
        weights = [weights_for(atoms, stage.ridge).to(self.device) for stage in self.stages]
        atoms, inverse_norms = atoms.to(self.device), inverse_norms.to(self.device)
        return [Matrices(atoms, W, None, True, self.density) for W in weights], inverse_norms

    def _solvable(self) -> Tensor:
        """D on a device that has float64 and linear algebra, which not all of them do."""
        D = self._working()
        return D if has_kernels(D) else D.cpu()

    def _working(self) -> Tensor:
        if self.is_complex and not self.is_learned:
            return torch.view_as_complex(self._D.to(real_dtype(self.dtype)))
        return self._D.to(self.dtype)

    @torch.no_grad()
    def _prepare(self) -> None:
        self.revision += 1
        if self.is_learned:
            return
        D, self._source = self._solvable(), (self._D,)
        atoms, inverse_norms = normalised(D)
        # Atoms that were normalised in float32 are left exactly as they are.
        if not D.is_meta and ((inverse_norms - 1).abs() <= 4 * torch.finfo(D.dtype).eps).all():
            atoms, self._inverse_norms = D.clone(), None
        else:
            refill(self, "_inverse_norms", inverse_norms.to(self.device))
        del self._prepared[len(self.stages) :]
        self._prepared.extend(_Prepared() for _ in self.stages[len(self._prepared) :])
        # Memory from Module.to_empty holds anything until a state is loaded.
        atoms = atoms.nan_to_num(0.0, 0.0, 0.0)
        prepared: Any
        for prepared, stage in zip(self._prepared, self.stages, strict=True):
            # W may be the atoms themselves, but is later overwritten on its own.
            prepared.update(atoms, weights_for(atoms, stage.ridge).clone(), self.device)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        before = self._D
        super()._apply(fn, recurse=False)
        if self._D is not before:
            self._prepare()
        return self

    def get_extra_state(self) -> Tensor:
        values = [self.density, *(value for stage in self.stages for value in stage)]
        return torch.tensor(values, dtype=torch.float64, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        self.density, *values = state.tolist()
        self.stages = tuple(map(Stage, map(int, values[::2]), values[1::2]))

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if not self.is_learned and not keep_vars:
            destination[prefix + "_D"] = self._D.clone()

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        if (key := prefix + "_D") in state_dict:
            expect_finite("D", state_dict[key])
            if not self.is_learned:  # With assign=True, the caller's tensor would become ours.
                state_dict[key] = state_dict[key].detach().clone()
        super()._load_from_state_dict(state_dict, prefix, *args)
        self._prepare()

    def extra_repr(self) -> str:
        return f"{self.measurements} x {self.atoms}, {'learned' if self.is_learned else 'fixed'}"


class _Prepared(nn.Module):
    """One stage's matrices for a fixed D."""

    _NAMES = ("D", "W", "fused_atoms", "fused_W", "gram")

    def __init__(self) -> None:
        super().__init__()
        self.wide = False
        for name in self._NAMES:
            self.register_buffer(name, None, persistent=False)

    def update(self, D: Tensor, W: Tensor, device: torch.device) -> None:
        fused: tuple[Tensor | None, ...] = (None, None, None)
        if gram_fits(D) and device == D.device:
            real_D, real_W, gram = fuse(D, W)
            # `solve` reads D atom by atom, and transposing takes longer than decoding a signal.
            fused = real_D.T.contiguous(), padded_rows(real_W), padded_rows(gram)
        for name, matrix in zip(self._NAMES, (D, W, *fused), strict=True):
            refill(self, name, None if matrix is None else matrix.to(device))
        self.wide = not W.is_meta and bool(W.norm(dim=0).max() > _MOST_WEIGHT_NORM)

    def matrices(self, density: float) -> Matrices:
        held: Any = self._buffers
        fused = None
        if (gram := held["gram"]) is not None:
            # The buffers keep their padding, since torch.export saves only whole tensors safely.
            atoms = gram.shape[0]
            fused = FusedMatrices(
                held["fused_atoms"].T, held["fused_W"][:, :atoms], gram[:, :atoms]
            )
        return Matrices(held["D"], held["W"], fused, self.wide, density)


def refill(module: nn.Module, name: str, new: Tensor | None) -> None:
    """Sets a buffer, in place if it can, since a captured CUDA graph holds its address."""
    old = module._buffers[name]
    if old is None or new is None or old.is_inference():
        module._buffers[name] = new
    elif (old.shape, old.dtype, old.device) == (new.shape, new.dtype, new.device):
        old.copy_(new)
    else:
        module._buffers[name] = new


def normalised(D: Tensor) -> tuple[Tensor, Tensor]:
    """(..., N, M) atoms scaled to norm 1, and the inverses of their norms. A zero atom's is 0."""
    atoms = unit_atoms(D)
    norms = column_dots(atoms, widened(D))[..., 0, :]
    return atoms.to(D.dtype), ((norms != 0) / one_if_zero(norms)).to(real_dtype(D.dtype))
