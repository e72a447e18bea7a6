"""What `recaffe train` does with its flags."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import torch

from recaffe import process
from recaffe.formats import schema
from recaffe.net.costs import is_heavy_on_single_images
from recaffe.net.gpus import gpu_count, gpu_fault
from recaffe.net.hardware import choose_precision, keep_few_kernels
from recaffe.segmentation.tracker import Tracker
from recaffe.solver import parallel
from recaffe.tools.folding import unfolded_layers, write_folded
from recaffe.tools.glog import glog, logger
from recaffe.tools.nets import device_of, fill_empty_upsampling, gpu_or_cpu, gpus_of, split_list
from recaffe.tools.solver import CaffeSolver, read_caffe_solver
from recaffe.tools.solver_log import TrackedLog

Tracking = Callable[[str, dict[str, str]], AbstractContextManager[Tracker]]
"""Opens a run with that title and those settings."""

TERMINATED = 128 + signal.SIGTERM
"""The exit status after SIGTERM, so that a script does not take the run for finished."""


def train(flags: SimpleNamespace, arguments: list[str], tracking: Tracking | None) -> None:
    if int(os.environ.get("RANK", 0)):
        flags.minloglevel = 2  # The first process logs for all.
    with glog(flags.minloglevel, flags.log_dir):
        param = read_caffe_solver(flags.solver)
        param.train_state.level = flags.level
        param.train_state.stage.extend(split_list(flags.stage))
        names_gpu = param.HasField("solver_mode") and param.solver_mode == schema.SolverParameter.GPU
        gpus = gpus_of(flags.gpu) or ([param.device_id] if names_gpu else [])
        if len(gpus) > 1 and "LOCAL_RANK" not in os.environ:
            _launch(gpus, arguments)
            return
        if int(os.environ.get("WORLD_SIZE", 1)) > 1 and gpus:
            gpus = [int(os.environ["LOCAL_RANK"])]
        device = device_of(gpus)
        with parallel.joined(device.type):
            _train(param, flags, device, tracking)


def _launch(gpus: list[int], arguments: list[str]) -> None:
    """Without GPUs the processes share the CPU, so the batch, and with it the result, is what was asked for."""
    if gpu_fault() or gpu_count():
        # The numbers count among the GPUs that are visible now.
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        indices = [gpu_or_cpu(gpu).index for gpu in gpus]
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible[i] if any(visible) else str(i) for i in indices)

    def terminate() -> None:
        raise SystemExit(TERMINATED)

    def explain() -> None:
        logger().warning("With several GPUs, send SIGHUP to one of the training processes.")

    with process.handling({"SIGTERM": terminate, "SIGHUP": explain}):
        parallel.launch(len(gpus), ["-m", "recaffe", "train", *arguments])


def _train(
    param: schema.SolverParameter, flags: SimpleNamespace, device: torch.device, tracking: Tracking | None
) -> None:
    solver = CaffeSolver(param, device, choose_precision(flags.precision, device))
    if is_heavy_on_single_images(solver.net):
        keep_few_kernels()
    _load(solver, flags)
    solver.copy_first_rank()  # A Python layer may have drawn its own blobs.
    solver.check()
    with ExitStack() as stack:
        if tracking and parallel.rank() == 0:
            settings = {f"solver.{key.name}": str(value) for key, value in param.ListFields() if not key.message_type}
            settings |= {name: str(getattr(flags, name)) for name in ("solver", "weights", "snapshot", "precision")}
            tracker = stack.enter_context(tracking(solver.net.definition.name or Path(flags.solver).stem, settings))
            solver.monitor = TrackedLog(param, solver.net, solver.test_nets, tracker)
        stack.enter_context(_signals(solver, flags))
        logger().info("Starting Optimization")
        solver.solve()
        logger().info("Optimization Done.")
    if solver.iter >= param.max_iter and parallel.rank() == 0 and unfolded_layers(solver.net):
        write_folded(solver.net, f"{param.snapshot_prefix}_iter_{solver.iter}_deploy.caffemodel")


def _load(solver: CaffeSolver, flags: SimpleNamespace) -> None:
    if flags.snapshot:
        logger().info(f"Resuming from {flags.snapshot}")
        solver.restore(flags.snapshot)
        return
    solver.load_starting_weights(split_list(flags.weights))
    if flags.interp:
        for net in solver.net, *solver.test_nets:
            fill_empty_upsampling(net)


@contextmanager
def _signals(solver: CaffeSolver, flags: SimpleNamespace) -> Iterator[None]:
    terminated = False

    def snapshot() -> None:
        solver.snapshot_requested = True

    def terminate() -> None:
        nonlocal terminated
        terminated = solver.stop_requested = True

    effects = {"stop": solver.request_stop, "snapshot": snapshot, "none": lambda: None}
    on_interrupt, on_hangup = effects[flags.sigint_effect], effects[flags.sighup_effect]
    with process.handling({"SIGINT": on_interrupt, "SIGHUP": on_hangup, "SIGTERM": terminate}):
        yield
    if terminated:
        raise SystemExit(TERMINATED)
