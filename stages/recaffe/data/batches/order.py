"""Which records of a finite source make up each batch."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

_SKIP, _EPOCH, _BATCH = range(3)


@dataclass(frozen=True)
class Order:
    """A function of its fields and the step alone. At step s, rank r has batch s·ranks + r of the whole run."""

    runs: tuple[int, ...]
    """How many records each part of the source has. Shuffling keeps a part's records together."""
    batch_size: int
    seed: tuple[int, ...]
    rank: int = 0
    ranks: int = 1
    shuffle: bool = False
    """Anew in each epoch."""
    rand_skip: int = 0
    single_pass: bool = False
    """Ends each epoch with a short batch, where Caffe would go on with the first records."""

    def positions(self, step: int) -> np.ndarray:
        """In the endless sequence of epochs."""
        count, batch = sum(self.runs), step * self.ranks + self.rank
        if self.single_pass:
            epoch, batch = divmod(batch, -(-count // self.batch_size))
            return epoch * count + np.arange(batch * self.batch_size, min((batch + 1) * self.batch_size, count))
        skip = self._generator(_SKIP, 0).integers(self.rand_skip) if self.rand_skip else 0
        return skip + batch * self.batch_size + np.arange(self.batch_size)

    def indices(self, step: int) -> np.ndarray:
        epochs, places = np.divmod(self.positions(step), sum(self.runs))
        if not self.shuffle:
            return places
        return np.concatenate([_shuffled(self, epoch)[places[epochs == epoch]] for epoch in np.unique(epochs)])

    def draws(self, step: int) -> np.random.Generator:
        """For the batch's crops and mirrors."""
        return self._generator(_BATCH, step * self.ranks + self.rank)

    def _generator(self, purpose: int, counter: int) -> np.random.Generator:
        return np.random.default_rng([*self.seed, purpose, counter])


@lru_cache(maxsize=8)
def _shuffled(order: Order, epoch: int) -> np.ndarray:
    generator, starts = order._generator(_EPOCH, epoch), np.cumsum((0, *order.runs))
    runs = generator.permutation(len(order.runs))
    return np.concatenate([starts[run] + generator.permutation(order.runs[run]) for run in runs])
