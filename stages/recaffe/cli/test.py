"""`recaffe test`."""

from recaffe.cli.caffe_flags import parse_caffe_flags
from recaffe.formats import schema
from recaffe.tools.glog import glog, logger

USAGE = """usage: recaffe test -model PROTOTXT -weights CAFFEMODEL [-iterations N]

Logs the mean of each output. Without -iterations, it reads each record of a database or list exactly once."""

DEFAULT_BATCHES = 50
"""For a net whose data has no end."""


def main(arguments: list[str]) -> None:
    flags = parse_caffe_flags(arguments, USAGE, "model weights", "iterations gpu level stage precision")

    import recaffe.pycaffe.python_layer  # noqa: F401  It registers its layer type.
    from recaffe.net.hardware import choose_precision
    from recaffe.solver.testing import Means
    from recaffe.tools import coverage
    from recaffe.tools.nets import copy_weights, net_of, split_list
    from recaffe.tools.solver_log import output_lines

    with glog(flags.minloglevel, flags.log_dir):
        net = net_of(flags.model, schema.TEST, flags.gpu, flags.level, flags.stage)
        precision = choose_precision(flags.precision, net.context.device)
        copy_weights(net, split_list(flags.weights))
        if flags.iterations is None and coverage.readers_of(net):
            sizes = coverage.plan_exact_pass(net)
        else:
            sizes = [1] * (flags.iterations or DEFAULT_BATCHES)
            coverage.notice_misfit(net, len(sizes))

        logger().info(f"Running for {len(sizes)} iterations.")
        means = Means()
        for batch, size in enumerate(sizes):
            for name, output in means.add_pass(net, size, precision).items():
                for value in output.flat:
                    logger().info(f"Batch {batch}, {name} = {value:g}")
        logger().info(f"Loss: {means.loss:g}")
        for line in output_lines(net, means.outputs):
            logger().info(line)
