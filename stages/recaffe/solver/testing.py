"""The means of a net's outputs over some batches."""

import numpy as np
import torch
from torch import Tensor

from recaffe.net.graph import Value
from recaffe.net.hardware import computing_in
from recaffe.net.network import Network


class Means:
    """Of each element over the batches that have it, weighted by their sizes, so that a short batch counts for less."""

    def __init__(self) -> None:
        self._loss, self._count = 0.0, 0
        self._totals: dict[str, np.ndarray] = {}
        """For each output, a row of sums and a row of weights."""

    @property
    def loss(self) -> float:
        return self._loss / self._count

    @property
    def outputs(self) -> dict[str, np.ndarray]:
        return {name: sums / weights for name, (sums, weights) in self._totals.items()}

    def add_pass(self, net: Network, size: int = 1, precision: torch.dtype = torch.float32) -> dict[str, np.ndarray]:
        """Runs the next batch, and returns its own outputs."""
        with torch.no_grad(), computing_in(precision, net.context.device):
            values = net.run()
        outputs, self._count = outputs_of(net, values), self._count + size
        self._loss += size * net.loss(values).item()
        for name, output in outputs.items():
            totals = self._totals.get(name, np.zeros((2, 0)))
            if output.size > totals.shape[1] or name not in self._totals:
                self._totals[name] = totals = np.pad(totals, [(0, 0), (0, output.size - totals.shape[1])])
            totals[:, : output.size] += size * np.stack([output.ravel(), np.ones(output.size)])
        return outputs


def outputs_of(net: Network, values: dict[Value, Tensor]) -> dict[str, np.ndarray]:
    return {name: values[net.value(name)].detach().float().cpu().numpy() for name in net.outputs}
