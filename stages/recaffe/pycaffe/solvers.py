"""`caffe.get_solver` and the solver classes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor

from recaffe.formats import schema
from recaffe.formats.files import PathLike
from recaffe.layers.blob import lent
from recaffe.net.graph import Value
from recaffe.pycaffe import settings
from recaffe.pycaffe.net import Net
from recaffe.pycaffe.replay.diffs import Diffs
from recaffe.pycaffe.replay.live import LiveNetwork
from recaffe.pycaffe.replay.passes import keep_weights
from recaffe.solver.updater import Updater
from recaffe.tools.glog import logger
from recaffe.tools.solver import CaffeSolver, measured_update, read_caffe_solver

Callback = Callable[[], object]


class LiveSolver(CaffeSolver):
    """Puts each update off until the weights are needed. Till then, a look at a blob can replay the last pass."""

    net_type = LiveNetwork
    net: LiveNetwork

    def __init__(self, param: schema.SolverParameter, device: torch.device, precision: torch.dtype) -> None:
        super().__init__(param, device, precision)
        self.net.is_trained = True
        self.on_start: list[Callback] = []
        self.on_gradients_ready: list[Callback] = []

    def compute_gradients(self) -> dict[Value, Tensor]:
        for callback in self.on_start:
            callback()
        self.net.begin_iteration()
        values = super().compute_gradients()
        self.net.diffs.owe(self.net.memory.last)
        return values

    def apply_update(self) -> None:
        if self.on_gradients_ready:
            self.net.diffs.set_weights(dict(zip(self.updater.learned, self.updater.gradients(), strict=True)))
            for callback in self.on_gradients_ready:
                callback()
            self._take_diffs()
        self._begin_update()

    def update_from_diffs(self) -> None:
        """An iteration whose passes the user has made by hand."""
        if not self._checked:
            self.check()
        self.net.catch_up()
        self._take_diffs()
        self.rate = self.schedule.advance(self.iter)
        self._begin_update()
        self.iter += 1

    def _begin_update(self) -> None:
        net = self.net
        if self.param.snapshot_diff:
            net.before_change()
            super().apply_update()
            net.diffs.set_weights(self._changes)
            return
        net.pending_update = partial(_update, self.updater, self.rate, self.iter)
        if net.diffs.weights or lent(net.stored_blobs):
            net.catch_up()  # The user holds arrays that must show the update now.

    def _take_diffs(self) -> None:
        """Makes the weights' diffs, as the user has left them, the gradients of the next update."""
        for blob in self.updater.learned:
            blob.grad = self.net.diffs.of_weight(blob).copy_on(self.device)

    def snapshot(self) -> Path:
        self.net.catch_up()
        return super().snapshot()

    def restore(self, state_path: PathLike) -> None:
        self.net.before_change()
        super().restore(state_path)


def _update(updater: Updater, rate: float, iteration: int, diffs: Diffs | None) -> None:
    keep_weights(updater.learned)
    if diffs:
        diffs.set_weights(measured_update(updater, rate, iteration))
    else:
        updater.apply(rate, iteration)


class Solver:
    """Of the type that its file names. As in Caffe, each subclass is of its own type whatever the file says."""

    _type: ClassVar[str | None] = None

    def __init__(self, path: PathLike) -> None:
        self.param = read_caffe_solver(path)
        self.param.type = self._type or self.param.type
        if self.param.random_seed < 0 and settings.is_seeded():
            self.param.random_seed = settings.next_seed()
        self._solver = LiveSolver(self.param, settings.device(), settings.precision())
        self._solver.load_starting_weights()
        self.net = Net.around(self._solver.net)
        self.test_nets = [Net.around(net) for net in self._solver.test_nets]  # type: ignore[arg-type]

    @property
    def iter(self) -> int:
        return self._solver.iter

    @property
    def smoothed_loss(self) -> float:
        """The mean of the last `average_loss` losses, however many calls to `step` made them. NaN before the first."""
        return self._solver.smoothed_loss

    def step(self, iterations: int) -> None:
        settings.notice_late_gpu(self._solver.device)
        self._solver.step(iterations)
        self._solver.check_indices()

    def solve(self, resume_file: PathLike | None = None) -> None:
        if resume_file:
            logger().info(f"Restoring previous solver status from {resume_file}")
            self.restore(resume_file)
        settings.notice_late_gpu(self._solver.device)
        self._solver.solve()

    def snapshot(self) -> None:
        self._solver.snapshot()

    def restore(self, path: PathLike) -> None:
        self._solver.restore(path)

    def apply_update(self) -> None:
        """Updates the weights from their diffs, after `net.forward()` and `net.backward()`, and counts an iteration."""
        self._solver.update_from_diffs()

    def share_weights(self, net: Net) -> None:
        net.share_with(self.net)

    def add_callback(self, on_start: Callback, on_gradients_ready: Callback) -> None:
        """The second runs before each update, and may read and change the weights' diffs."""
        self._solver.on_start.append(on_start)
        self._solver.on_gradients_ready.append(on_gradients_ready)


SGDSolver, NesterovSolver, AdaGradSolver, RMSPropSolver, AdaDeltaSolver, AdamSolver = (
    type(f"{name}Solver", (Solver,), {"_type": name})
    for name in ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")
)


def get_solver(path: PathLike) -> Solver:
    return Solver(path)
