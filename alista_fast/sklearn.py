"""The decoder as a scikit-learn transformer."""

import copy
import warnings
from functools import lru_cache
from typing import Any, Self

import numpy as np

import alista_fast as af
from alista_fast._extras import needs_extra

with needs_extra("sklearn"):
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils import Tags
    from sklearn.utils.validation import check_array, validate_data

_FLOATS = [np.float64, np.float32]


class SparseDecoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Sparse codes for a fixed dictionary, in place of `sklearn.decomposition.SparseCoder`.

    The decoder is trained on codes drawn for the dictionary, never on X. So `transform` works
    without `fit`, as that of `SparseCoder` does, and the clones in a search share one training.

    Args:
        dictionary: The atoms as rows, (n_components, n_features). Its dtype is the decoder's.
        sparsity: The fraction of non-zeros in a code.
        snr_db: The signal-to-noise ratio in dB: `math.inf` for no noise, and None for unknown.
        layers: The number of layers.
        positive_code: Whether the codes are never negative.
        group_size: How many neighbouring atoms are zero or non-zero together.
        split_sign: Whether to give the codes' positive and negative parts as separate features.
        steps: How many optimiser steps to train for, in place of the default.
        seed: The same seed gives the same decoder.

    Attributes:
        decoder_: The `AdaptiveALISTA` that `fit` trained.
        n_components_: The number of atoms.
        n_features_in_: The length of a signal.
    """

    def __init__(
        self,
        dictionary: Any,
        *,
        sparsity: float = 0.1,
        snr_db: float | None = None,
        layers: int = 16,
        positive_code: bool = False,
        group_size: int = 1,
        split_sign: bool = False,
        steps: int | None = None,
        seed: int = 0,
    ) -> None:
        self.dictionary = dictionary
        self.sparsity = sparsity
        self.snr_db = snr_db
        self.layers = layers
        self.positive_code = positive_code
        self.group_size = group_size
        self.split_sign = split_sign
        self.steps = steps
        self.seed = seed

    def fit(self, X: Any, y: Any = None) -> Self:
        """Checks X, (n_samples, n_features), against the dictionary, and trains the decoder."""
        self._signals(X, reset=True)
        self.decoder_ = copy.deepcopy(self._shared_decoder())
        self.n_components_ = self.decoder_.dictionary.atoms
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The codes, (n_samples, n_components). Warns if any sample did not converge."""
        signals = self._signals(X, reset=False)
        decoder = self.decoder_ if hasattr(self, "decoder_") else self._shared_decoder()
        codes, info = decoder.solve(signals)
        if failures := np.count_nonzero(~info.converged):
            warnings.warn(
                f"{failures} of {len(codes)} samples did not converge: they may be less sparse "
                f"than sparsity={self.sparsity}, or noisier than snr_db={self.snr_db}",
                ConvergenceWarning,
                stacklevel=3,  # past the wrapper that set_output adds
            )
        return np.hstack((codes.clip(min=0), (-codes).clip(min=0))) if self.split_sign else codes

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The signals, (n_samples, n_features), that codes from `transform` stand for."""
        codes, atoms = check_array(X, dtype=_FLOATS), self._atoms()
        if codes.shape[1] != (width := len(atoms) * (2 if self.split_sign else 1)):
            raise ValueError(f"X has {codes.shape[1]} features, but the codes have {width}")
        if self.split_sign:
            codes = np.subtract(*np.hsplit(codes, 2))
        return codes @ atoms.astype(codes.dtype, copy=False)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_ * (2 if self.split_sign else 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _atoms(self) -> np.ndarray:
        return check_array(self.dictionary, dtype=_FLOATS, order="C", input_name="dictionary")

    def _signals(self, X: Any, reset: bool) -> np.ndarray:
        signals = validate_data(self, X, dtype=_FLOATS, reset=reset)
        if not reset and hasattr(self, "decoder_"):
            return signals  # Its width is that of fit's X. Checking the atoms again is slow.
        if signals.shape[1] != (shape := self._atoms().shape)[1]:
            raise ValueError(
                f"X has {signals.shape[1]} features, but the dictionary has shape {shape}, "
                f"so it must have {shape[1]}. The atoms are the dictionary's rows"
            )
        return signals

    def _shared_decoder(self) -> af.AdaptiveALISTA:
        atoms = self._atoms()
        structure = _plain(self.layers, self.positive_code, self.group_size)
        training = _plain(self.sparsity, self.snr_db, self.steps, self.seed)
        return _trained(atoms.tobytes(), atoms.shape, atoms.dtype, structure, training)


def _plain(*values: Any) -> tuple[Any, ...]:
    """Python's numbers for NumPy's, which parameter grids hand out."""
    return tuple(value.item() if isinstance(value, np.generic) else value for value in values)


@lru_cache(maxsize=2)
def _trained(
    atoms: bytes, shape: tuple[int, int], dtype: np.dtype, structure: tuple, training: tuple
) -> af.AdaptiveALISTA:
    model = af.AdaptiveALISTA(np.frombuffer(atoms, dtype).reshape(shape).T, *structure)
    sparsity, snr_db, steps, seed = training
    return af.fit(model, sparsity=sparsity, snr_db=snr_db, steps=steps, seed=seed, progress=False)
