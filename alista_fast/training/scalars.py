"""What the recipes share when they train the few scalars of a decoder's layers."""

from alista_fast._ops.specification import rms
from alista_fast.models.base import Decoder
from alista_fast.training.examples import Examples
from alista_fast.training.loop import Group

STEPS = 600
BATCH = 128
_DICTIONARY_RATE = 0.003  # of its entries' typical size


def dictionary_groups(model: Decoder, examples: Examples) -> list[Group]:
    """A learned D, if there are measured signals. Signals made from D have nothing to teach it."""
    if not model.dictionary.is_learned or examples.signals is None:
        return []
    return [Group([model.D], _DICTIONARY_RATE * float(rms(examples.D.flatten())))]
