"""`recaffe test`."""

import numpy as np

from recaffe.cli.caffe_flags import device_of, gpus_of, parse_caffe_flags
from recaffe.cli.flags import glog
from recaffe.formats import schema
from recaffe.pycaffe.glog import logger

USAGE = """usage: recaffe test -model PROTOTXT -weights CAFFEMODEL [-iterations N]

Logs the mean of each output. Without -iterations, it reads each record of a database or list exactly once."""

DEFAULT_BATCHES = 50
"""For a net whose data has no end."""


def main(arguments: list[str]) -> None:
    flags = parse_caffe_flags(arguments, USAGE, "model weights", "iterations gpu level stage precision")

    import torch

    from recaffe.net.hardware import choose_precision
    from recaffe.net.network import Network
    from recaffe.pycaffe import coverage
    from recaffe.pycaffe.loading import copy_weights, open_net, split_list
    from recaffe.pycaffe.settings import computing_in
    from recaffe.pycaffe.solver_log import output_lines

    with glog(flags):
        device = device_of(gpus_of(flags.gpu))
        precision = choose_precision(flags.precision, device)
        net = open_net(Network, flags.model, schema.TEST, device, flags.level, split_list(flags.stage))
        copy_weights(net, split_list(flags.weights))
        if flags.iterations is None and coverage.readers_of(net):
            sizes = coverage.plan_exact_pass(net)
        else:
            sizes = [1] * (flags.iterations or DEFAULT_BATCHES)
            coverage.notice_misfit(net, len(sizes))

        logger().info(f"Running for {len(sizes)} iterations.")
        loss, means = _Mean(), {name: _Mean() for name in net.outputs}
        for batch, size in enumerate(sizes):
            with torch.no_grad(), computing_in(precision, device):
                values = net.run()
            loss.add(net.loss(values).cpu().numpy(), size)
            for name, mean in means.items():
                output = values[net.value(name)].float().cpu().numpy()
                mean.add(output, size)
                for value in output.flat:
                    logger().info(f"Batch {batch}, {name} = {value:g}")
        logger().info(f"Loss: {loss.values()[0]:g}")
        for line in output_lines(net, {name: mean.values() for name, mean in means.items()}):
            logger().info(line)


class _Mean:
    """Of each element over the batches that have it, weighted by their sizes, so that a short batch counts for less."""

    def __init__(self) -> None:
        self._sums, self._weights = np.zeros(0), np.zeros(0)

    def add(self, output: np.ndarray, weight: int) -> None:
        growth = 0, max(output.size - self._sums.size, 0)
        if any(growth):
            self._sums, self._weights = np.pad(self._sums, growth), np.pad(self._weights, growth)
        self._sums[: output.size] += weight * output.ravel().astype(np.float64)
        self._weights[: output.size] += weight

    def values(self) -> np.ndarray:
        return self._sums / self._weights
