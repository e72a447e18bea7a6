"""The engine's solver with Caffe's manners, for `recaffe train` and for pycaffe."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from recaffe.formats import schema
from recaffe.formats.files import PathLike
from recaffe.formats.prototxt import read_solver
from recaffe.formats.weights import write_weights
from recaffe.layers.blob import Blob, owner_of
from recaffe.net.definition import known_types
from recaffe.solver import parallel
from recaffe.solver.solver import Solver
from recaffe.solver.updater import Updater
from recaffe.tools.coverage import notice_misfit
from recaffe.tools.glog import logger
from recaffe.tools.nets import copy_weights, split_list
from recaffe.tools.solver_log import CaffeLog


def read_caffe_solver(path: PathLike) -> schema.SolverParameter:
    """As in later Caffe, snapshots are named after the solver's file if `snapshot_prefix` is missing."""
    param = read_solver(path, known_types())
    if not param.HasField("snapshot_prefix"):
        param.snapshot_prefix = str(Path(path).with_suffix(""))
    return param


class CaffeSolver(Solver):
    def __init__(self, param: schema.SolverParameter, device: torch.device, precision: torch.dtype) -> None:
        super().__init__(param, device, precision)
        self._changes: dict[Blob, Tensor] = {}
        if parallel.rank() == 0:
            self.monitor = CaffeLog(param, self.net, self.test_nets)
            for net, batches in zip(self.test_nets, param.test_iter, strict=True):
                if param.test_initialization or param.test_interval <= param.max_iter:
                    notice_misfit(net, batches)

    def load_starting_weights(self, paths: Sequence[str] = ()) -> None:
        """These files, or else those that the solver's `weights` name."""
        paths = paths or split_list(",".join(self.param.weights))
        for path in paths:
            logger().info(f"Finetuning from {path}")
        copy_weights(self.net, paths, self.test_nets)

    def apply_update(self) -> None:
        if self.param.snapshot_diff:
            self._changes = measured_update(self.updater, self.rate, self.iter)
        else:
            super().apply_update()

    def save_weights(self, path: Path) -> None:
        if not self.param.snapshot_diff:
            super().save_weights(path)
            return
        diffs = {layer.name: [self._change_of(blob).numpy() for blob in layer.blobs] for layer in self.net.layers}
        write_weights(path, self.net.definition, self.net.weights(), diffs)

    def _change_of(self, blob: Tensor) -> Tensor:
        change = self._changes.get(owner_of(blob))
        return torch.zeros(blob.shape) if change is None else change.reshape(blob.shape).cpu()


def measured_update(updater: Updater, rate: float, iteration: int) -> dict[Blob, Tensor]:
    """Applies an update, and returns what it took off each weight, which Caffe leaves in the weight's diff."""
    updater.take_writes()
    is_sgd = updater.param.type == "SGD"  # Its history is that very amount, without the rounding of a difference.
    before = {} if is_sgd else {blob: blob.detach().clone() for blob in updater.learned}
    updater.apply(rate, iteration)
    return {blob: updater.history[blob][0] if is_sgd else before[blob].sub_(blob.detach()) for blob in updater.learned}
