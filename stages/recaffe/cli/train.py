"""`recaffe train`."""

from recaffe.cli.caffe_flags import parse_caffe_flags
from recaffe.cli.flags import Flag
from recaffe.errors import ConfigError, suggestion

USAGE = """usage: recaffe train -solver SOLVER [-weights CAFFEMODEL | -snapshot SOLVERSTATE]

Trains the net that the solver names. With several GPUs, each takes a batch of its own."""

OWN_FLAGS = {
    "interp": Flag(False, "first make each all-zero Deconvolution bilinear upsampling, as FCN's solve.py does"),
    "mlflow": Flag(False, "also log to MLflow: to MLFLOW_TRACKING_URI, or else to ./mlflow.db"),
}
EFFECTS = ("stop", "snapshot", "none")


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
    from recaffe.tools.training import train

    if flags.mlflow:
        from recaffe.workflow.tracking.tracker import mlflow_run
    train(flags, arguments, mlflow_run if flags.mlflow else None)
