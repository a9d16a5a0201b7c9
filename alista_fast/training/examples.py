"""The signals and codes that a decoder is trained on."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from alista_fast._ops.precision import real_dtype
from alista_fast._ops.products import exact_matmul
from alista_fast._ops.specification import rms
from alista_fast.models.arrays import as_tensor, expect_finite
from alista_fast.models.base import Decoder, check_sparsity

# A decoder that has only seen clean signals fails on noisy ones, so unknown noise means all these.
UNKNOWN_NOISE_DB = (math.inf, 40.0, 30.0, 20.0)

HELD_OUT = 1024  # examples for making choices, and as many again for the score


class Examples:
    """Draws batches from its own generator, on the model's device and in its precision."""

    def __init__(
        self,
        model: Decoder,
        sparsity: float | None,
        snr_db: float | None,
        codes: Any,
        signals: Any,
        seed: int,
    ) -> None:
        self.D = model.D.detach().to(model.dictionary.dtype, copy=True)
        self.generator = torch.Generator(self.D.device).manual_seed(seed)
        self.group_size: int = getattr(model, "group_size", 1)
        self.nonnegative: bool = getattr(model, "nonnegative", False)
        self.codes = self._rows("codes", codes, self.D.shape[1])
        self.signals = self._rows("signals", signals, self.D.shape[0])

        if self.codes is None:
            if self.signals is not None:
                raise ValueError("signals were given without their codes")
            self.sparsity = 0.1 if sparsity is None else sparsity
            check_sparsity(self.sparsity)
        elif sparsity is not None:
            raise ValueError("both sparsity and codes were given, but the codes have their own")
        else:
            self.sparsity = float((self.codes != 0).float().mean())
            if self.sparsity == 0:
                raise ValueError("codes are all zero, so there is nothing to learn from")
            if self.signals is not None and len(self.signals) != len(self.codes):
                raise ValueError(
                    f"there are {len(self.signals)} signals but {len(self.codes)} codes"
                )

        if snr_db is not None and not snr_db > -math.inf:
            raise ValueError(f"snr_db is {snr_db}, but must be a number, or math.inf for no noise")
        self.snr_db = snr_db
        if snr_db is not None:
            self.noise_db: tuple[float, ...] = (snr_db,)
        else:  # Measured signals bring their own noise.
            self.noise_db = UNKNOWN_NOISE_DB if self.signals is None else (math.inf,)
        self._parts = _split(0 if self.codes is None else len(self.codes), self.generator)

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Signals (L, count / L, N) and their codes, for each of the L noise levels."""
        return self._from(self._parts[0], count)

    @cached_property
    def held_out(self) -> tuple[Tensor, Tensor]:
        """A fixed batch for making choices. `draw` never gives these examples."""
        return self._from(self._parts[1], HELD_OUT)

    @cached_property
    def fresh(self) -> tuple[Tensor, Tensor]:
        """A fixed batch for the final score alone."""
        return self._from(self._parts[2], HELD_OUT)

    def _from(self, rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
        shape = (len(self.noise_db), count // len(self.noise_db))
        if self.codes is None:
            x = self._random_codes(math.prod(shape))
        else:
            chosen = torch.randint(len(rows), shape, generator=self.generator, device=rows.device)
            chosen = rows[chosen]
            if self.signals is not None:
                return self.signals[chosen], self.codes[chosen]
            x = self.codes[chosen.flatten()]
        b = exact_matmul(x, self.D.T).unflatten(0, shape)
        for signals, snr_db in zip(b, self.noise_db, strict=True):
            if snr_db < math.inf:
                signals += rms(signals) * 10 ** (-snr_db / 20) * self._normal(signals.shape)
        return b, x.unflatten(0, shape)

    def _random_codes(self, count: int) -> Tensor:
        groups = count * self.D.shape[1] // self.group_size
        chance = torch.rand(groups, generator=self.generator, device=self.D.device)
        active = (chance < self.sparsity).nonzero()[:, 0]
        values = self._normal((len(active), self.group_size))
        x = self.D.new_zeros(groups, self.group_size)
        return x.index_copy_(0, active, values.abs() if self.nonnegative else values).view(
            count, -1
        )

    def _normal(self, shape: tuple[int, ...]) -> Tensor:
        return torch.randn(
            shape, generator=self.generator, dtype=self.D.dtype, device=self.D.device
        )

    def _rows(self, name: str, value: Any, width: int) -> Tensor | None:
        if value is None:
            return None
        rows = as_tensor(name, value).detach()
        if rows.ndim == 0 or rows.shape[-1] != width or rows.numel() == 0:
            raise ValueError(
                f"{name} has shape {tuple(rows.shape)}, but D has shape {tuple(self.D.shape)}, "
                f"so it must have (..., {width}) with at least one example, each in a row"
            )
        if rows.is_complex() and not self.D.is_complex():
            raise TypeError(f"{name} has dtype {rows.dtype}, but D has {self.D.dtype}")
        expect_finite(name, rows)
        return rows.reshape(-1, width).to(self.D)


def _split(count: int, generator: torch.Generator) -> tuple[Tensor, ...]:
    """The rows for training, for choices and for the score. A handful must serve for all three."""
    rows = torch.randperm(count, generator=generator, device=generator.device)
    spared = min(count // 10, HELD_OUT)
    return rows.split([count - 2 * spared, spared, spared]) if spared else (rows, rows, rows)


def nmse_db(estimates: Tensor, codes: Tensor) -> Tensor:
    """The mean over noise levels of the error in dB, each pooled over its (signals, M) codes."""
    error, energy = (rms(t.flatten(-2)) for t in (estimates - codes, codes))
    tiny = torch.finfo(real_dtype(codes.dtype)).tiny
    return 20 * (error.clamp(min=tiny).log10() - energy.clamp(min=tiny).log10()).mean()


@torch.no_grad()
def score(decode: Callable[[Tensor], Tensor], batch: tuple[Tensor, Tensor]) -> float:
    """`nmse_db` on a batch of signals and codes. NaN counts as the worst."""
    signals, codes = batch
    value = float(nmse_db(decode(signals), codes))
    return math.inf if math.isnan(value) else value
