"""Convolutional ALISTA."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from alista_fast._ops.arrays import as_tensor, like
from alista_fast._ops.checks import expect_count, expect_finite
from alista_fast._ops.conv import (
    ConvEngine,
    check_conv_engine,
    conv_alista,
    conv_synthesis,
    expect_filters,
    expect_items,
)
from alista_fast._ops.precision import code_dtype, working_dtype
from alista_fast._ops.specification import rms
from alista_fast.models import conv_denoising
from alista_fast.models.conv_filters import largest_gain
from alista_fast.storage.saveable import Saveable
from alista_fast.weights.toeplitz import toeplitz_weights

_LEAST_LOG_CARRY = -30.0  # in all, which keeps scaled maps far from underflow


class ConvALISTA(Saveable):
    """Sparse coding with every shift of a bank of filters, and denoising by it.

    Thresholds are multiples of each image's noise level, so an image's units do not matter. With
    filters of shape (M, C, w), drop H from every shape. A model with one channel also takes an
    image of shape (H, W).

    Args:
        filters: (M, C, h, w), of any norms, such as `dct_filters()`.
        layers: The number of layers, K.
        firm: Whether each filter has a firm threshold of its own in each layer. Otherwise each
            layer has one soft threshold, as in the paper.
        learn_filters: Whether to learn the filters, each layer's departure from them and from their
            analytic weights, and two factors that start at 1 in z = carry x + γ analysis(images -
            feedback synthesis(x)). Always so if `filters` is a `torch.nn.Parameter`.
        ridge: The ridge of `conv_weights`.
        engine: "auto" for the kernels where the device has them, or "reference".
    """

    _filters: Tensor
    _inverse_norms: Tensor
    _weights: Tensor
    relative_noise: Tensor

    def __init__(
        self,
        filters: Any,
        layers: int = 5,
        *,
        firm: bool = True,
        learn_filters: bool = False,
        ridge: float = 0.0,
        engine: ConvEngine = "auto",
    ) -> None:
        super().__init__()
        given = as_tensor("filters", filters)
        expect_filters(given)
        expect_finite("filters", given)
        check_conv_engine(engine)
        expect_count("layers", layers)
        if not 0 <= ridge < math.inf:
            raise ValueError(f"ridge is {ridge}, but must be finite and not negative")
        self.layers, self.firm, self.ridge, self.engine = int(layers), firm, ridge, engine
        self.learn_filters = learn_filters or isinstance(filters, nn.Parameter)
        copy = given.detach().to(working_dtype(given.dtype), copy=True).contiguous()
        if self.learn_filters:
            self._filters = filters if isinstance(filters, nn.Parameter) else nn.Parameter(copy)
        else:
            self.register_buffer("_filters", copy)

        def parameter(*shape: int) -> nn.Parameter:
            return nn.Parameter(copy.new_empty(shape))

        # The layers work on filters of norm 1, in two dimensions.
        maps, bank = len(copy), self._as_planes(copy).shape
        self.register_buffer("_inverse_norms", copy.new_empty(maps, 1, 1, 1))
        self.register_buffer("_weights", copy.new_empty(bank))
        self.register_buffer("relative_noise", copy.new_empty(()))
        # Logarithms, so that no optimiser can make a step or a threshold negative.
        self.log_gamma = parameter(layers, maps)
        self.log_theta = parameter(layers, maps if firm else 1)
        self.log_slope = parameter(layers, maps) if firm else None  # of the slope minus 1
        self.log_carry = parameter(layers - 1, maps) if self.learn_filters else None
        self.feedback = parameter(layers - 1, maps) if self.learn_filters else None
        self.filter_offsets = parameter(layers - 1, *bank) if self.learn_filters else None
        self.weight_offsets = parameter(layers, *bank) if self.learn_filters else None
        self.reset_parameters()

    @property
    def filters(self) -> Tensor:
        """The filters: the parameter if they are learned, and otherwise a copy."""
        return self._filters if self.learn_filters else self._filters.clone()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Sets the analytic weights of the present filters, and starting values for the layers."""
        bank = self._as_planes(self._filters).double()
        norms = torch.linalg.vector_norm(bank, dim=(1, 2, 3), keepdim=True)
        self._inverse_norms.copy_(torch.where(norms == 0, 0, 1 / norms))
        atoms = bank * self._inverse_norms
        weights = toeplitz_weights(atoms, self.ridge)
        self._weights.copy_(weights)
        self.relative_noise.fill_(0.05)

        # C / M inverts a tight frame in one step. Other banks must not amplify any frequency.
        step = (1.5 / largest_gain(atoms, weights)).clamp(max=bank.shape[1] / bank.shape[0])
        noise_gains = weights.flatten(1).norm(dim=1)
        noise_gains = noise_gains.where(noise_gains > 0, 1)
        # Early layers take only what is surely signal, and the last one is firmest.
        earliness = torch.linspace(0, 1, self.layers, device=bank.device).flip(0)[:, None]
        multiples = (2.3 if self.firm else 1.5) * 2.5**earliness
        self.log_gamma.copy_(step.log())
        self.log_theta.copy_(
            (step * multiples * (noise_gains if self.firm else noise_gains.mean())).log()
        )
        if self.log_slope is not None:
            self.log_slope.fill_(math.log(0.2))
            self.log_slope[-1] = math.log(1.5 if self.layers == 1 else 0.5)
        if self.feedback is not None:
            self.feedback.fill_(1)
        for departure in (self.log_carry, self.filter_offsets, self.weight_offsets):
            if departure is not None:
                departure.zero_()

    def forward(self, images: Any, noise_std: Any = None) -> Any:
        """Finds the sparse code maps of images.

        Args:
            images: (..., C, H, W), as a tensor or an array.
            noise_std: How much of an image to leave unexplained, in its units: a number, or one
                for each image. By default, `relative_noise` times its root mean square.

        Returns:
            Maps, (..., M, H + h - 1, W + w - 1), as the same kind of array.
        """

        def code(batch: Tensor, level: Tensor | None) -> Tensor:
            if level is None:
                level = self.relative_noise * rms(batch.flatten(1))[:, 0]
            return self._layers(reconstruct=False)(batch, level) * self._inverse_norms[..., 0]

        return self._on_batch(code, images, noise_std, keeps_shape=False)

    def reconstruct(self, maps: Any) -> Any:
        """The images, (..., C, H, W), that code maps stand for."""
        x = self._as_input("maps", maps)
        with torch.set_grad_enabled(torch.is_grad_enabled() and x is maps):
            images = conv_synthesis(x.to(self._dtype), self._filters)
        return like(maps, images.to(code_dtype(x.dtype, self._dtype)))

    def denoise(self, images: Any, noise_std: Any = None) -> Any:
        """Removes white noise from images of any size, in tiles if they are large.

        Args:
            images: (..., C, H, W), as a tensor or an array.
            noise_std: The noise's standard deviation in the images' units: a number, or one for
                each image. By default it is estimated from each image.

        Returns:
            Images of the same shape, units and kind, in floating point and not clipped.
        """

        def clean(batch: Tensor, level: Tensor | None) -> Tensor:
            level = conv_denoising.estimate_noise(batch) if level is None else level
            layers, bank_shape = self._layers(reconstruct=True), self._weights.shape
            result = conv_denoising.denoise(batch, level, layers, bank_shape, self.layers)
            # A tile knows nothing of a NaN in another one.
            usable = batch.detach().abs().amax((1, 2, 3), keepdim=True) < math.inf
            return result.where(usable, math.nan)

        return self._on_batch(clean, images, noise_std, keeps_shape=True)

    def _layers(self, reconstruct: bool) -> Callable[..., Tensor]:
        """The layers as a function of (B, C, H, W) images and, optionally, their noise levels."""
        dtype = self._dtype
        filters = self._as_planes(self._filters).to(dtype) * self._inverse_norms
        weights = self._weights.to(dtype)
        if self.filter_offsets is not None and self.weight_offsets is not None:
            filters = torch.cat((filters + self.filter_offsets, filters[None]))
            weights = weights + self.weight_offsets
        gamma = self.log_gamma.to(dtype).exp()
        theta = self.log_theta.to(dtype).exp().expand_as(gamma)
        slope = None if self.log_slope is None else 1 + self.log_slope.to(dtype).exp()
        if self.log_carry is not None and self.feedback is not None:
            # Thresholds commute with scaling, so the plain layer serves if each layer's maps are
            # scaled by all the carries still to come.
            to_come = self.log_carry.to(dtype).flip(0).cumsum(0).flip(0).clamp(min=_LEAST_LOG_CARRY)
            last = torch.ones_like(gamma[:1])
            scales = torch.cat((to_come.exp(), last))
            gains = torch.cat((self.feedback * (-to_come).exp(), last))
            filters, gamma, theta = (
                gains[..., None, None, None] * filters,
                scales * gamma,
                scales * theta,
            )
        settings = (filters, weights, gamma, theta, slope)
        return lambda images, scale=None: conv_alista(
            images, *settings, scale=scale, reconstruct=reconstruct, engine=self.engine
        )

    def _on_batch(
        self, function: Callable[..., Tensor], images: Any, noise_std: Any, keeps_shape: bool
    ) -> Any:
        """Calls function(batch, noise levels or None), and shapes its result like the input."""
        given = self._as_input("images", images)
        rank = self._filters.ndim - 1
        x = given[None] if given.ndim == rank - 1 and self._filters.shape[1] == 1 else given
        expect_items("images", x, self._filters, axis=1)
        leading = x.shape[:-rank]
        batch = self._as_planes(x.to(self._dtype).reshape(-1, *x.shape[-rank:]))
        level = None if noise_std is None else _noise_levels(noise_std, leading, batch)
        with torch.set_grad_enabled(torch.is_grad_enabled() and given is images):
            result = function(batch, level)
        item = (result.shape[1], *result.shape[5 - rank :])
        result = result.reshape(given.shape if keeps_shape else (*leading, *item))
        return like(images, result.to(code_dtype(given.dtype, self._dtype)))

    def _as_input(self, name: str, value: Any) -> Tensor:
        x, device = as_tensor(name, value), self._filters.device
        if x.is_complex():
            raise TypeError(f"{name} has dtype {x.dtype}, but must be real")
        if x is value and x.device != device:
            raise ValueError(f"{name} is on {x.device}, but the model is on {device}")
        return x.to(device)

    @property
    def _dtype(self) -> torch.dtype:
        return working_dtype(self._filters.dtype)

    @staticmethod
    def _as_planes(x: Tensor) -> Tensor:
        return x if x.ndim == 4 else x.unsqueeze(2)

    @classmethod
    def _dictionary_in(cls, state: dict[str, Tensor]) -> Tensor:
        return state["_filters"]

    def extra_repr(self) -> str:
        kind = "learned" if self.learn_filters else "fixed"
        return f"{' x '.join(map(str, self._filters.shape))}, {kind}, layers={self.layers}"


def _noise_levels(noise_std: Any, leading: torch.Size, batch: Tensor) -> Tensor:
    """One level for each image of the flattened batch."""
    if isinstance(noise_std, int | float):
        if not 0 <= noise_std < math.inf:
            raise ValueError(f"noise_std is {noise_std}, but must be finite and not negative")
        return batch.new_full(batch.shape[:1], noise_std)
    levels = as_tensor("noise_std", noise_std).to(batch)
    if levels.ndim > 0 and levels.shape != leading:
        raise ValueError(
            f"noise_std has shape {tuple(levels.shape)}, but must be a number or have the "
            f"batch's shape, {tuple(leading)}"
        )
    # Raising an error for a tensor's values would make a GPU wait.
    return levels.where(levels >= 0, math.nan).expand(leading).reshape(-1)
