"""What a solver tells those who watch it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

Outputs = Mapping[str, np.ndarray]


class Monitor:
    """This one is silent. Caffe's log and the train stage's checkpoints are others, which only rank 0 is given."""

    def started(self) -> None:
        """`solve` begins."""

    def displayed(self, iteration: int, smoothed_loss: float, outputs: Outputs, rate: float) -> None:
        """`display` divides the iteration. The outputs are its last pass's."""

    def test_started(self, iteration: int, index: int) -> None:
        """Test net `index` is about to run."""

    def tested(self, index: int, loss: float, outputs: Outputs) -> None:
        """The means over the test's batches."""

    def saving(self, kind: str, path: Path) -> None:
        """A snapshot's `weights` or `state` is about to be written."""

    def saved(self) -> None:
        """Both files of a snapshot are whole."""

    def displayed_last(self, iteration: int, smoothed_loss: float) -> None:
        """`solve` has made its closing forward pass."""

    def finished(self, early: bool) -> None:
        """`solve` ends, at `max_iter` or on request."""
