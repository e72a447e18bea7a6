"""`recaffe fold_statistics`."""

from pathlib import Path

from recaffe.cli.flags import parse_flags
from recaffe.errors import ConfigError, OutputError
from recaffe.formats import schema
from recaffe.formats.origins import were_folded
from recaffe.formats.weights import read_weights
from recaffe.tools.glog import glog

USAGE = """usage: recaffe fold_statistics TRAIN_PROTOTXT SNAPSHOT.caffemodel NEW.caffemodel [GPU]

Turns a snapshot of SegNet or ENet into weights for its deploy net, with the statistics of the training data."""


def main(arguments: list[str]) -> None:
    flags, positional = parse_flags(arguments, USAGE, {})
    if len(positional) not in (3, 4):
        raise ConfigError(f"There are {len(positional)} arguments. The {USAGE.splitlines()[0]}")
    model, snapshot, out, *gpu = positional
    if Path(out).exists():
        raise OutputError(f"{out} exists. Give a new name.")

    import recaffe.pycaffe.python_layer  # noqa: F401  It registers its layer type.
    from recaffe.tools.folding import write_folded
    from recaffe.tools.nets import copy_weights, net_of

    read_weights(snapshot)  # It refuses a file that is no caffemodel.
    if any(were_folded(snapshot).values()):
        raise ConfigError(f"{snapshot} has its statistics folded in already. Use it with the deploy net as it is.")
    with glog(flags.minloglevel, flags.log_dir):
        net = net_of(model, schema.TRAIN, "".join(gpu))
        copy_weights(net, [snapshot])
        write_folded(net, out)
