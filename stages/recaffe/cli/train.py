"""`recaffe train`."""

import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

from recaffe import process
from recaffe.cli.caffe_flags import device_of, gpus_of, parse_caffe_flags
from recaffe.cli.flags import Flag
from recaffe.errors import ConfigError, suggestion
from recaffe.formats import schema
from recaffe.tools.glog import glog, logger

if TYPE_CHECKING:
    import torch

    from recaffe.tools.solver import CaffeSolver

USAGE = """usage: recaffe train -solver SOLVER [-weights CAFFEMODEL | -snapshot SOLVERSTATE]

Trains the net that the solver names. With several GPUs, each takes a batch of its own."""

OWN_FLAGS = {
    "interp": Flag(False, "first make each all-zero Deconvolution bilinear upsampling, as FCN's solve.py does"),
    "mlflow": Flag(False, "also log to MLflow: to MLFLOW_TRACKING_URI, or else to ./mlflow.db"),
}
EFFECTS = ("stop", "snapshot", "none")
TERMINATED = 128 + signal.SIGTERM
"""The exit status after SIGTERM, so that a script does not take the run for finished."""


def main(arguments: list[str]) -> None:
    optional = "weights snapshot gpu level stage sigint_effect sighup_effect precision"
    flags = parse_caffe_flags(arguments, USAGE, "solver", optional, OWN_FLAGS)
    if flags.snapshot and flags.weights:
        raise ConfigError(
            "Both -snapshot and -weights are given. Keep the first to resume, or the second to fine-tune."
        )
    for name in "sigint_effect", "sighup_effect":
        if (effect := getattr(flags, name)) not in EFFECTS:
            raise ConfigError(f'-{name} is "{effect}". {suggestion(effect, EFFECTS)}')

    import recaffe.pycaffe.python_layer  # noqa: F401  It registers its layer type.
    from recaffe.solver import parallel
    from recaffe.tools.nets import split_list
    from recaffe.tools.solver import read_caffe_solver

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
            _train(param, flags, device)


def _launch(gpus: list[int], arguments: list[str]) -> None:
    """Without GPUs the processes share the CPU, so the batch, and with it the result, is what was asked for."""
    import torch

    from recaffe.solver import parallel
    from recaffe.tools.nets import gpu_or_cpu

    if torch.cuda.is_available():
        # The numbers count among the GPUs that are visible now.
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        indices = [gpu_or_cpu(gpu).index for gpu in gpus]
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible[i] if any(visible) else str(i) for i in indices)

    def terminate() -> None:
        raise SystemExit(TERMINATED)

    def explain() -> None:
        logger().warning("With several GPUs, send SIGHUP to one of the training processes.")

    with process.handling({signal.SIGTERM: terminate, signal.SIGHUP: explain}):
        parallel.launch(len(gpus), ["-m", "recaffe", "train", *arguments])


def _train(param: schema.SolverParameter, flags: SimpleNamespace, device: "torch.device") -> None:
    from recaffe.net.costs import is_heavy_on_single_images
    from recaffe.net.hardware import choose_precision, keep_few_kernels
    from recaffe.solver import parallel
    from recaffe.tools.solver import CaffeSolver

    solver = CaffeSolver(param, device, choose_precision(flags.precision, device))
    if is_heavy_on_single_images(solver.net):
        keep_few_kernels()
    _load(solver, flags)
    solver.check()
    with ExitStack() as stack:
        if flags.mlflow and parallel.rank() == 0:
            stack.enter_context(_tracking(solver, flags))
        stack.enter_context(_signals(solver, flags))
        logger().info("Starting Optimization")
        solver.solve()
        logger().info("Optimization Done.")


def _load(solver: "CaffeSolver", flags: SimpleNamespace) -> None:
    from recaffe.tools.nets import fill_empty_upsampling, split_list

    if flags.snapshot:
        logger().info(f"Resuming from {flags.snapshot}")
        solver.restore(flags.snapshot)
        return
    solver.load_starting_weights(split_list(flags.weights))
    if flags.interp:
        for net in solver.net, *solver.test_nets:
            fill_empty_upsampling(net)


@contextmanager
def _tracking(solver: "CaffeSolver", flags: SimpleNamespace) -> Iterator[None]:
    from recaffe.tools.solver_log import TrackedLog
    from recaffe.workflow.tracking.tracker import mlflow_run

    fields = solver.param.ListFields()
    settings = {f"solver.{field.name}": str(value) for field, value in fields if not field.message_type}
    settings |= {name: str(getattr(flags, name)) for name in ("solver", "weights", "snapshot", "precision")}
    with mlflow_run(solver.net.definition.name or Path(flags.solver).stem, settings) as tracker:
        solver.monitor = TrackedLog(solver.param, solver.net, solver.test_nets, tracker)
        yield


@contextmanager
def _signals(solver: "CaffeSolver", flags: SimpleNamespace) -> Iterator[None]:
    terminated = False

    def snapshot() -> None:
        solver.snapshot_requested = True

    def terminate() -> None:
        nonlocal terminated
        terminated = solver.stop_requested = True

    effects = {"stop": solver.request_stop, "snapshot": snapshot, "none": lambda: None}
    on_interrupt, on_hangup = effects[flags.sigint_effect], effects[flags.sighup_effect]
    with process.handling({signal.SIGINT: on_interrupt, signal.SIGHUP: on_hangup, signal.SIGTERM: terminate}):
        yield
    if terminated:
        raise SystemExit(TERMINATED)
