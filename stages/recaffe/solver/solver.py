"""The solver loop."""

import secrets
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from recaffe import process
from recaffe.errors import ConfigError, RecaffeError, TrainingError, located
from recaffe.formats import schema
from recaffe.formats.files import PathLike
from recaffe.formats.solver_state import SolverState, read_solver_state, write_solver_state
from recaffe.formats.weights import check_saveable
from recaffe.layers.layer import Context
from recaffe.net.graph import Value, blamed
from recaffe.net.hardware import computing_in
from recaffe.net.interpolation import check_upsampling
from recaffe.net.loading import load_weights
from recaffe.net.network import Network
from recaffe.solver import nets, parallel
from recaffe.solver.losses import GPU_LAG, LossWindow
from recaffe.solver.monitor import Monitor
from recaffe.solver.rates import Schedule
from recaffe.solver.snapshots import check_writable, snapshot_paths, weights_of
from recaffe.solver.testing import Means, outputs_of
from recaffe.solver.updater import Updater


class Solver:
    """Trains the net that a SolverParameter names. Under a process group, each rank builds one and steps it alike."""

    net_type: ClassVar[type[Network]] = Network

    def __init__(
        self,
        param: schema.SolverParameter,
        device: torch.device | None = None,
        precision: torch.dtype = torch.float32,
    ) -> None:
        for setting in "iter_size", "average_loss":
            if getattr(param, setting) < 1:
                raise ConfigError(f"{setting} is {getattr(param, setting)}. Make it 1 or more.")
        self.param, self.precision = param, precision
        self.device = device or torch.device("cpu")
        self.monitor = Monitor()
        self.schedule = Schedule(param)
        self.losses = LossWindow(param.average_loss)
        self.iter = 0
        self.rate = 0.0
        """Of the last iteration."""
        self.stop_requested = self.snapshot_requested = False

        seed = param.random_seed if param.random_seed >= 0 else parallel.from_first(secrets.randbits(63))
        context = Context(seed, self.device)
        self.net = self._build(nets.train_net(param), replace(context, rank=parallel.rank(), ranks=parallel.ranks()))
        self.test_nets = [self._build(choice, context, self.net) for choice in nets.test_nets(param)]
        self.updater = Updater(param, self.net.stored_blobs)
        self._checked = False
        self._last_snapshot: int | None = None
        self._index_checks = {layer.checked: layer for layer in self.net.layers if layer.checked}

    def _build(self, choice: nets.NetChoice, context: Context, sharing: Network | None = None) -> Network:
        return self.net_type(choice.definition, choice.state, replace(context, source=choice.source), sharing=sharing)

    @property
    def smoothed_loss(self) -> float:
        """The mean of the last `average_loss` iterations' losses."""
        return self.losses.mean()

    def solve(self) -> None:
        """Steps to `max_iter`, and ends as Caffe does: with a snapshot, a last look at the loss, and a test."""
        param = self.param
        if param.snapshot_after_train:
            self.check_snapshots()
        self.monitor.started()
        finished = self.step(param.max_iter - self.iter)
        self.check_indices()
        if param.snapshot_after_train or not finished:
            self.snapshot_once()
        if finished and self.is_due(param.display):
            with torch.no_grad():
                self.losses.add(self.iter, self.net.loss(self._forward()))
            self.monitor.displayed_last(self.iter, self.smoothed_loss)
        if finished and self.is_due(param.test_interval):
            self.test_all()
        self.monitor.finished(early=not finished)

    def step(self, iterations: int) -> bool:
        """Returns False if it stopped on request."""
        param = self.param
        process.claim()
        for _ in range(iterations):
            if not self._checked:
                self.check()
            if self.is_due(param.test_interval) and (self.iter or param.test_initialization):
                self.test_all()
            values = self.compute_gradients()
            self.rate = self.schedule.advance(self.iter)
            if self.is_due(param.display):
                self.monitor.displayed(self.iter, self.smoothed_loss, outputs_of(self.net, values), self.rate)
            self.apply_update()
            self.iter += 1

            stop, snapshot = self._take_requests()
            if snapshot or self.is_due(param.snapshot):
                self.snapshot()
            if stop:
                return False
        return True

    def request_stop(self) -> None:
        """For a signal's handler. Like a snapshot that is requested, it comes after the next update."""
        self.stop_requested = True

    def check(self) -> None:
        """Refuses what would waste the run. It waits for the first update, as scripts do their surgery before that."""
        check_upsampling(self.net)
        if self.param.snapshot:
            self.check_snapshots()
        self._checked = True

    def check_snapshots(self) -> None:
        weights_path, state_path = snapshot_paths(self.param, self.iter)
        check_writable(weights_path)
        check_saveable(weights_path, sum(blob.numel() for layer in self.net.layers for blob in layer.blobs))
        check_saveable(state_path, self.updater.rule.histories * sum(blob.numel() for blob in self.net.stored_blobs))

    def compute_gradients(self) -> dict[Value, Tensor]:
        """Sums them over `iter_size` passes, and averages them over the ranks. Returns the last pass's values."""
        self.updater.begin()
        losses = []
        for _ in range(self.param.iter_size):
            values, loss = self._make_pass()
            losses.append(loss)
        mean_loss = torch.stack(losses).mean() if losses[1:] else loss
        if parallel.ranks() > 1:
            parallel.add_up([*self.updater.gradients(), mean_loss], mean=True)
        if self.iter % GPU_LAG == 0:
            self.check_indices()
        self.losses.add(self.iter, mean_loss)
        return values

    def apply_update(self) -> None:
        self.updater.apply(self.rate, self.iter)

    def _make_pass(self) -> tuple[dict[Value, Tensor], Tensor]:
        for check in self._index_checks:
            check.defers = self.device.type == "cuda"
        try:
            values = self._forward()
        finally:
            for check in self._index_checks:
                check.defers = False
        loss = self.net.loss(values)
        if loss.requires_grad:
            loss.backward()
        return {value: x.detach() for value, x in values.items()}, loss.detach()

    def _forward(self) -> dict[Value, Tensor]:
        with computing_in(self.precision, self.device):
            return self.net.run()

    def check_indices(self) -> None:
        """On a GPU, passes do not wait to hear of a label that is out of range."""
        for check, layer in self._index_checks.items():
            try:
                check.settle()
            except RecaffeError as error:
                raise blamed(layer.place, error) from None

    def is_due(self, interval: int) -> bool:
        return interval > 0 and self.iter % interval == 0

    def _take_requests(self) -> tuple[bool, bool]:
        """Whether to stop, and whether to snapshot. A signal may reach one rank only, so they agree first."""
        if parallel.ranks() > 1 and self.device.type == "cuda" and self.iter % GPU_LAG:
            return False, False
        stop, snapshot = self.stop_requested, self.snapshot_requested
        if parallel.ranks() > 1:
            votes = torch.tensor([stop, snapshot], dtype=torch.float32, device=self.device)
            parallel.add_up([votes])
            stop, snapshot = votes.bool().tolist()
        if stop:
            self.stop_requested = False
        if snapshot:
            self.snapshot_requested = False
        return stop, snapshot

    def test_all(self) -> None:
        if parallel.rank() == 0:
            for index in range(len(self.test_nets)):
                self.test(index)

    def test(self, index: int = 0) -> dict[str, np.ndarray]:
        """The mean of each output, flattened, over `test_iter` batches from the first record on."""
        net, means = self.test_nets[index], Means()
        self.monitor.test_started(self.iter, index)
        net.context.step = 0
        for _ in range(self.param.test_iter[index]):
            if self.stop_requested:
                return {}
            means.add_pass(net)
        self.monitor.tested(index, means.loss, means.outputs)
        return means.outputs

    def snapshot(self) -> Path:
        """Returns the solverstate's path. That file comes last, so where it exists the pair is whole."""
        weights_path, state_path = snapshot_paths(self.param, self.iter)
        self.check_finite()
        if parallel.rank() == 0:
            self.monitor.saving("weights", weights_path)
            self.save_weights(weights_path)
            self.monitor.saving("state", state_path)
            history, seed = self.updater.stored_history(), self.net.context.seed
            write_solver_state(
                state_path, SolverState(self.iter, str(weights_path), self.schedule.current_step, history, seed)
            )
            self.monitor.saved()
        self._last_snapshot = self.iter
        return state_path

    def snapshot_once(self) -> None:
        """Takes a snapshot unless this iteration has one."""
        if self._last_snapshot != self.iter:
            self.snapshot()

    def save_weights(self, path: Path) -> None:
        self.net.save(path)

    def check_finite(self) -> None:
        """A last update can ruin the weights although every loss so far was finite."""
        self.check_indices()
        self.losses.values()
        for layer in self.net.layers:
            if not all(blob.detach().sum().isfinite() for blob in layer.blobs):
                raise TrainingError(
                    f"{layer.place} has weights that are not finite at iteration {self.iter}. Lower base_lr."
                )

    def restore(self, state_path: PathLike) -> None:
        """Goes on from a snapshot, with the batches and draws that an unbroken run would have had."""
        state = read_solver_state(state_path)
        with located(state_path):
            self.updater.check_history(state.history)
        load_weights(self.net, weights_of(state_path, state.learned_net))
        self.updater.load_history(state.history)
        self.losses = LossWindow(self.param.average_loss)
        self._move_to(state.iter, state.current_step, state.random_seed)

    def copy_first_rank(self) -> None:
        """Gives every rank the state of rank 0, which alone need have read a file."""
        history = [tensor for tensors in self.updater.history.values() for tensor in tensors]
        parallel.copy_from_first([*self.net.stored_blobs, *history])
        self._move_to(*parallel.from_first((self.iter, self.schedule.current_step, self.net.context.seed)))

    def _move_to(self, iteration: int, current_step: int, seed: int | None) -> None:
        self.iter, self.schedule.current_step = iteration, current_step
        self.net.context.step = iteration * self.param.iter_size
        if seed is not None and self.param.random_seed < 0:
            for net in self.net, *self.test_nets:
                net.context.seed = seed
