"""The signals and codes that a decoder is trained on."""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from alista_fast._ops.arrays import as_tensor
from alista_fast._ops.checks import expect_finite
from alista_fast._ops.linear_maps import synthesise
from alista_fast._ops.operators import LinearOperator
from alista_fast._ops.products import exact_matmul, widened
from alista_fast._ops.specification import rms
from alista_fast.models.base import Decoder, check_sparsity
from alista_fast.models.probing import atom_norms
from alista_fast.training import ranks
from alista_fast.training.limits import comfortable_sparsity
from alista_fast.training.scores import (
    Batch,
    Decode,
    first,
    in_db,
    level_scores,
    median_db,
    pooled_errors,
    sparing,
    worth,
)

# A decoder that has only seen clean signals fails on noisy ones, so unknown noise means all these.
_UNKNOWN_NOISE_DB = (math.inf, 40.0, 30.0, 20.0)
NOISELESS_DB = 100.0  # Noise that is measured as fainter than this is rounding.
HELD_OUT = 1024  # examples for making choices, and as many again for the score
# An operator's codes can be so long that a few say as much as many short ones.
_MOST_VALUES, _MOST_TRAINED_VALUES = 2**20, 2**16

_UNKNOWN_SPARSITY = (0.2, 1.3)  # the range of each signal's, as multiples of a comfortable one


class Examples:
    """Draws batches from its own generator, on the model's device and in its precision.

    Attributes:
        norms: The atoms' norms, (M,), in float64.
        sparsity: The share of non-zeros in the codes.
        snr_db: The signal-to-noise ratio as given or as measured. None means unknown.
        noise_db: The levels of the noise that `draw` adds.
        amplitude: The standard deviation of the non-zeros in random codes.
    """

    def __init__(
        self,
        model: Decoder,
        sparsity: float | None,
        snr_db: float | None,
        codes: Any,
        signals: Any,
        seed: int,
    ) -> None:
        self.D: Any = model.D
        self.is_operator = isinstance(self.D, LinearOperator)
        if isinstance(self.D, LinearOperator):
            self.norms: Tensor = atom_norms(self.D)
        else:
            self.D = self.D.detach().to(model.dictionary.dtype)  # This follows a learned D.
            self.norms = torch.linalg.vector_norm(widened(self.D), dim=0)
        if not self.norms.any():
            raise ValueError("D is all zero, so there is nothing to decode")
        self.generator = torch.Generator(self.D.device).manual_seed(seed)
        self.group_size: int = getattr(model, "group_size", 1)
        self.nonnegative: bool = getattr(model, "nonnegative", False)
        self.amplitude = 1.0
        self.codes = self.rows("codes", codes, self.D.shape[1])
        self.signals = self.rows("signals", signals, self.D.shape[0])
        self._is_sparsity_known = sparsity is not None

        if self.codes is None:
            if self.signals is not None:
                raise ValueError("signals were given without their codes")
            if sparsity is None:
                sparsity = comfortable_sparsity(self.D, self.group_size)
            check_sparsity(sparsity)
            self.sparsity = float(sparsity)
        elif sparsity is not None:
            raise ValueError("both sparsity and codes were given, but the codes have their own")
        else:
            if not model.dictionary.is_learned:
                self.codes = self.codes * (self.norms > 0)
            self._check_codes(self.codes)
            self.sparsity = self.agreed((self.codes != 0).double().mean())

        if snr_db is not None and not snr_db > -math.inf:
            raise ValueError(f"snr_db is {snr_db}, but must be a number, or math.inf for no noise")
        self.snr_db = None if snr_db is None else float(snr_db)
        self.noise_db = self.noise_levels
        if self.signals is not None and self.codes is not None:
            self.noise_db = (math.inf,)  # Measured signals bring their own noise.
            if snr_db is None and not model.dictionary.is_learned:
                found = -self.agreed(
                    median_db(self.signals - self.measure(self.codes), self.signals)
                )
                self.snr_db = found if found < NOISELESS_DB else math.inf
        self._parts = _split(0 if self.codes is None else len(self.codes), self.generator)

    @property
    def noise_levels(self) -> tuple[float, ...]:
        """The signal-to-noise ratios in dB that the decoder must serve."""
        return _UNKNOWN_NOISE_DB if self.snr_db is None else (self.snr_db,)

    def draw(self, count: int) -> Batch:
        """Signals (L, count / L, N) and their codes, for each of the L noise levels."""
        return self._from(self._parts[0], count)

    @cached_property
    def held_out(self) -> Batch:
        """A fixed batch for making choices. `draw` never gives these examples."""
        return self._from(self._parts[1], HELD_OUT, in_turn=True)

    @cached_property
    def fresh(self) -> Batch:
        """A fixed batch for the final score alone."""
        return self._from(self._parts[2], HELD_OUT, in_turn=True)

    def loss(self, decode: Decode, count: int) -> Tensor:
        """What training minimises, in dB, on a new batch which the processes share."""
        signals, codes = self.draw(self._affordable(count, _MOST_TRAINED_VALUES * ranks.count()))
        errors = pooled_errors(decode(ranks.own_part(signals)), ranks.own_part(codes), codes)
        return worth(in_db(ranks.mean(errors * ranks.count())))

    def judge(self, decode: Decode, count: int = HELD_OUT, spared: float = 0) -> float:
        """The same loss on the first `count` held-out examples, of which the worst are `spared`."""
        batch = first(self.held_out, count)
        if spared:
            decode = sparing(decode, batch[1], spared)
        return self.agreed(worth(level_scores(decode, batch)))

    def agreed(self, value: Tensor | float) -> float:
        """A number on which a choice rests, made the same in every process."""
        return float(ranks.mean(torch.as_tensor(value, dtype=torch.float64, device=self.D.device)))

    def measure(self, codes: Tensor) -> Tensor:
        """The clean signals of (B, M) codes."""
        return synthesise(codes, self.D, exact_matmul).detach()

    def normal(self, shape: tuple[int, ...]) -> Tensor:
        """Standard normal values, which are complex if D is."""
        return torch.randn(
            shape, generator=self.generator, dtype=self.D.dtype, device=self.D.device
        )

    def rows(self, name: str, value: Any, width: int) -> Tensor | None:
        """Checks an argument of `fit`, and returns it as (B, width)."""
        if value is None:
            return None
        rows = as_tensor(name, value).detach()
        if rows.ndim == 0 or rows.shape[-1] != width or rows.numel() == 0:
            raise ValueError(
                f"{name} has shape {tuple(rows.shape)}, but D has shape {tuple(self.D.shape)}, "
                f"so it must have (..., {width}) with at least one example, each in a row"
            )
        if rows.is_complex() and not self.D.dtype.is_complex:
            raise TypeError(f"{name} has dtype {rows.dtype}, but D has {self.D.dtype}")
        expect_finite(name, rows)
        rows = rows.reshape(-1, width).to(self.D.device, self.D.dtype)
        expect_finite(f"{name}, in the model's {self.D.dtype},", rows)
        if not rows.any():
            raise ValueError(f"{name} are all zero, so there is nothing to learn from")
        return rows

    def _check_codes(self, codes: Tensor) -> None:
        if not codes.any():
            raise ValueError("codes use only zero atoms, so there is nothing to learn from")
        if self.nonnegative and (least := float(codes.min())) < 0:
            raise ValueError(f"codes holds {least:g}, but the model has nonnegative=True")
        if self.signals is not None and len(self.signals) != len(codes):
            raise ValueError(f"there are {len(self.signals)} signals but {len(codes)} codes")

    def _affordable(self, count: int, values: int) -> int:
        least = len(self.noise_db) * ranks.count()
        return min(count, max(least, values // self.D.shape[1])) if self.is_operator else count

    def _from(self, rows: Tensor, count: int, in_turn: bool = False) -> Batch:
        count = self._affordable(count, _MOST_VALUES)
        shape = (len(self.noise_db), count // len(self.noise_db))
        if self.codes is None:
            x = self._random_codes(math.prod(shape))
        else:
            if in_turn:
                chosen = torch.arange(math.prod(shape), device=rows.device).view(shape) % len(rows)
            else:
                chosen = torch.randint(
                    len(rows), shape, generator=self.generator, device=rows.device
                )
            chosen = rows[chosen]
            if self.signals is not None:
                return self.signals[chosen], self.codes[chosen]
            x = self.codes[chosen.flatten()]
        b = self.measure(x).unflatten(0, shape)
        for signals, snr_db in zip(b, self.noise_db, strict=True):
            if snr_db < math.inf:
                signals += rms(signals) * 10 ** (-snr_db / 20) * self.normal(signals.shape)
        return b, x.unflatten(0, shape)

    def _random_codes(self, count: int) -> Tensor:
        groups = self.D.shape[1] // self.group_size
        chance = torch.rand(count, groups + 1, generator=self.generator, device=self.D.device)
        share = self.sparsity
        if not self._is_sparsity_known:
            low, high = _UNKNOWN_SPARSITY
            share = share * (low + (high - low) * chance[:, :1])  # type: ignore[assignment]
        active = (chance[:, 1:] < share).flatten().nonzero()[:, 0]
        values = self.amplitude * self.normal((len(active), self.group_size))
        x = values.new_zeros(count * groups, self.group_size)
        x.index_copy_(0, active, values.abs() if self.nonnegative else values)
        # A zero atom leaves no trace in the signal, so no decoder could find its coefficient.
        return x.view(count, -1).mul_(self.norms > 0)


def _split(count: int, generator: torch.Generator) -> tuple[Tensor, ...]:
    """The rows for training, for choices and for the score. A handful must serve for all three."""
    rows = torch.randperm(count, generator=generator, device=generator.device)
    spared = min(count // 10, HELD_OUT)
    return rows.split([count - 2 * spared, spared, spared]) if spared else (rows, rows, rows)
