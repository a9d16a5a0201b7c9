"""Trains the few scalars of a decoder's layers, all layers at once."""

from tqdm import tqdm

from alista_fast._ops.specification import rms
from alista_fast.models.base import Decoder
from alista_fast.training.examples import Examples
from alista_fast.training.loop import Group, optimise

STEPS = 600
BATCH = 128
RATE = 0.06
_DICTIONARY_RATE = 0.003  # of its entries' typical size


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
