"""A solver's progress in Caffe's words, which log parsers rely on."""

import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from recaffe.formats import schema
from recaffe.net.network import Network
from recaffe.segmentation.tracker import Tracker
from recaffe.solver.monitor import Monitor, Outputs
from recaffe.tools.glog import logger


class CaffeLog(Monitor):
    def __init__(self, param: schema.SolverParameter, net: Network, test_nets: Sequence[Network]) -> None:
        self._param, self._net, self._test_nets = param, net, test_nets
        self._last_display: int | None = None
        self._last_time = time.perf_counter()

    def started(self) -> None:
        logger().info(f"Solving {self._net.definition.name}")
        logger().info(f"Learning Rate Policy: {self._param.lr_policy}")
        self._last_time = time.perf_counter()

    def displayed(self, iteration: int, smoothed_loss: float, outputs: Outputs, rate: float) -> None:
        now = time.perf_counter()
        seconds = now - self._last_time
        speed = 0 if self._last_display is None else (iteration - self._last_display) / seconds
        self._last_display, self._last_time = iteration, now
        logger().info(
            f"Iteration {iteration} ({speed:g} iter/s, {seconds:g}s/{self._param.display} iters), "
            f"loss = {smoothed_loss:g}"
        )
        for index, line in enumerate(output_lines(self._net, outputs)):
            logger().info(f"    Train net output #{index}: {line}")
        logger().info(f"Iteration {iteration}, lr = {rate:g}")

    def test_started(self, iteration: int, index: int) -> None:
        logger().info(f"Iteration {iteration}, Testing net (#{index})")

    def tested(self, index: int, loss: float, outputs: Outputs) -> None:
        if self._param.test_compute_loss:
            logger().info(f"Test loss: {loss:g}")
        for position, line in enumerate(output_lines(self._test_nets[index], outputs)):
            logger().info(f"    Test net output #{position}: {line}")

    def saving(self, kind: str, path: Path) -> None:
        what = "solver state " if kind == "state" else ""
        logger().info(f"Snapshotting {what}to {'HDF5' if path.suffix == '.h5' else 'binary proto'} file {path}")

    def displayed_last(self, iteration: int, smoothed_loss: float) -> None:
        logger().info(f"Iteration {iteration}, loss = {smoothed_loss:g}")

    def finished(self, early: bool) -> None:
        logger().info("Optimization stopped early." if early else "Optimization Done.")


class TrackedLog(CaffeLog):
    """Also gives a tracker the losses, the rate, and the outputs that are single numbers."""

    def __init__(
        self, param: schema.SolverParameter, net: Network, test_nets: Sequence[Network], tracker: Tracker
    ) -> None:
        super().__init__(param, net, test_nets)
        self._tracker = tracker

    def displayed(self, iteration: int, smoothed_loss: float, outputs: Outputs, rate: float) -> None:
        super().displayed(iteration, smoothed_loss, outputs, rate)
        self._track("train", {**_numbers(outputs), "smoothed_loss": smoothed_loss, "lr": rate}, iteration)

    def displayed_last(self, iteration: int, smoothed_loss: float) -> None:
        super().displayed_last(iteration, smoothed_loss)
        self._track("train", {"smoothed_loss": smoothed_loss}, iteration)

    def test_started(self, iteration: int, index: int) -> None:
        super().test_started(iteration, index)
        self._test_iteration = iteration

    def tested(self, index: int, loss: float, outputs: Outputs) -> None:
        super().tested(index, loss, outputs)
        self._track(f"test{index or ''}", _numbers(outputs), self._test_iteration)

    def _track(self, group: str, numbers: Mapping[str, float], iteration: int) -> None:
        self._tracker.log_metrics({f"{group}/{name}": value for name, value in numbers.items()}, iteration)


def _numbers(outputs: Outputs) -> dict[str, float]:
    return {name: values.item() for name, values in outputs.items() if values.size == 1}


def output_lines(net: Network, outputs: Outputs) -> Iterator[str]:
    """One for each element, as in `loss = 1.5 (* 0.5 = 0.75 loss)`."""
    for name, values in outputs.items():
        weight = net.loss_weights.get(net.value(name))
        for value in values.flat:
            yield f"{name} = {value:g}" + (f" (* {weight:g} = {weight * value:g} loss)" if weight else "")
