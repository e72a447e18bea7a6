"""`recaffe time`."""

import numpy as np

from recaffe.cli.caffe_flags import parse_caffe_flags
from recaffe.errors import ConfigError
from recaffe.formats import schema
from recaffe.tools.glog import glog, logger

USAGE = """usage: recaffe time -model PROTOTXT [-iterations N] [-phase TRAIN|TEST]

Times each layer by itself, over 50 passes by default. Then times the rewritten net, which is what training and
Net.forward run."""

PHASES = {"": schema.TRAIN, "TRAIN": schema.TRAIN, "TEST": schema.TEST}


def main(arguments: list[str]) -> None:
    flags = parse_caffe_flags(arguments, USAGE, "model", "iterations phase gpu level stage precision")
    if flags.phase not in PHASES:
        raise ConfigError(f'-phase is "{flags.phase}". Choose TRAIN or TEST.')

    import recaffe.pycaffe.python_layer  # noqa: F401  It registers its layer type.
    from recaffe.net.hardware import choose_precision
    from recaffe.tools.nets import fill_empty_upsampling, net_of
    from recaffe.tools.timing import Timing

    with glog(flags.minloglevel, flags.log_dir):
        log, passes = logger().info, flags.iterations or 50
        net = net_of(flags.model, PHASES[flags.phase], flags.gpu, flags.level, flags.stage)
        fill_empty_upsampling(net)  # As in training, where it runs faster than other Deconvolutions.
        timing = Timing(net, choose_precision(flags.precision, net.context.device))
        timing.layers()
        log("*** Benchmark begins ***")
        log(f"Testing for {passes} iterations.")
        times = np.zeros((len(net.layers), 2))
        for index in range(passes):
            latest = timing.layers()
            times += latest / passes
            log(f"Iteration: {index + 1} forward-backward time: {latest.sum():g} ms.")
        log("Average time per layer: ")
        for layer, (forward, backward) in zip(net.layers, times, strict=True):
            log(f"{layer.name:>10}\tforward: {forward:g} ms.")
            log(f"{layer.name:>10}\tbackward: {backward:g} ms.")
        forward, backward = times.sum(0)
        log(f"Average Forward pass: {forward:g} ms.")
        log(f"Average Backward pass: {backward:g} ms.")
        log(f"Average Forward-Backward: {forward + backward:g} ms.")
        log(f"Total Time: {(forward + backward) * passes:g} ms.")
        log("*** Benchmark ends ***")
        log(f"Rewritten net, forward alone: {timing.rewritten(passes, learning=False):g} ms.")
        if net.loss_weights:
            log(f"Rewritten net, forward and backward: {timing.rewritten(passes, learning=True):g} ms.")
