"""What the data layers have in common."""

import zlib
from functools import partial

import numpy as np
from torch import Tensor

from recaffe.data.batches.order import Order
from recaffe.data.batches.prefetching import Prefetcher
from recaffe.errors import NetError
from recaffe.layers.layer import Layer, Tops
from recaffe.layers.transfer import sent, staged

Batch = tuple[np.ndarray, ...]


class Feeding(Layer):
    """Reads batches from a finite source. A batch depends only on the context, so setting its step moves the cursor."""

    has_epochs = True
    """It goes through its records in turn."""
    single_pass = False
    """Set it to end the records with a short batch, and not with a wrapped one."""
    runs: tuple[int, ...]
    """How many records each file of the source has."""
    shuffle = False
    rand_skip = 0
    workers = 1
    """Threads that read ahead."""
    _order: Order | None = None

    @property
    def record_count(self) -> int:
        return sum(self.runs)

    @property
    def batch_size(self) -> int:
        if not self.param.batch_size:
            raise NetError("needs a batch_size of 1 or more.")
        return self.param.batch_size

    def order(self) -> Order:
        context = self.context
        return Order(
            self.runs,
            self.batch_size,
            (context.seed, zlib.crc32(self.name.encode())),
            context.rank,
            context.ranks,
            self.shuffle,
            self.rand_skip,
            self.single_pass,
        )

    def batch(self, order: Order, step: int) -> Batch:
        """One array for each top that the layer may have. It runs in any thread."""
        raise NotImplementedError

    def forward(self) -> Tops:
        if (order := self.order()) != self._order:
            self._order, self._batches = order, Prefetcher(partial(self._staged_batch, order), self.workers)
        return tuple(sent(x, self.context.device) for x in self._batches[self.context.step])

    def _staged_batch(self, order: Order, step: int) -> list[Tensor]:
        return [staged(array, self.context.device) for array in self.batch(order, step)[: len(self.spec.top)]]
