"""Trains the few scalars of a decoder's layers, all layers at once."""

import torch
from tqdm import tqdm

from alista_fast._ops.specification import rms
from alista_fast.models.alista import ALISTA
from alista_fast.models.base import Decoder
from alista_fast.training.examples import Examples
from alista_fast.training.loop import Group, optimise

STEPS = 600
BATCH = 128
RATE = 0.06
_DICTIONARY_RATE = 0.003  # of its entries' typical size
_RANGE_SAMPLES = 4096


def train_scalars(model: Decoder, examples: Examples, steps: int, bar: tqdm) -> None:
    """Trains the model from the values that it has."""
    groups = [
        Group(list(model.parameters(recurse=False)), RATE),
        *dictionary_groups(model, examples),
    ]
    optimise(lambda: examples.loss(model, BATCH), groups, steps, bar)


def dictionary_groups(model: Decoder, examples: Examples) -> list[Group]:
    """A learned D, if there are measured signals. Signals made from D have nothing to teach it."""
    if not model.dictionary.is_learned or examples.signals is None:
        return []
    return [Group([model.D], _DICTIONARY_RATE * float(rms(examples.D.flatten())))]


def train_alista(model: ALISTA, examples: Examples, steps: int, bar: tqdm) -> None:
    """Starts the thresholds at the examples' scale, trains, and records that scale."""
    signals, codes = (t.flatten(0, 1) for t in examples.draw(_RANGE_SAMPLES))
    dictionary = model.dictionary
    dictionary.configure(dictionary.stages, min(1.0, 1.3 * examples.sparsity))
    amplitude = rms((codes * examples.D.norm(dim=0)).flatten()) / examples.sparsity**0.5
    model.reset_parameters(examples.sparsity, float(amplitude) or 1.0)
    train_scalars(model, examples, steps, bar)
    with torch.no_grad():
        levels = rms(signals @ dictionary.matrices()[0][0].W.conj())[:, 0]
        if len(levels := levels[levels > 0]):
            # The margin keeps every signal like the examples with the paper's model.
            model.fitted_range.copy_(
                torch.stack((levels.min() / 1.5, levels.median(), levels.max() * 1.5))
            )
