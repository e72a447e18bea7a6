"""What each rewrite is worth. One that gains under 5% on every net should go."""

import statistics
import time
from unittest import mock

import torch

from recaffe.formats import schema
from recaffe.net import rewrites
from recaffe.net.graph import Value
from recaffe.net.interpolation import interpolate
from recaffe.net.network import Network
from recaffe.segmentation.models import architectures
from recaffe.solver.solver import Solver
from tests.benchmarks import nets

SECONDS = 4
"""For each comparison, beyond its first three pairs of passes."""


def forward(definition, shape):
    net, given = Network(definition), {Value("data"): torch.randn(shape)}
    interpolate(net)
    return net, torch.no_grad()(lambda: net.run(given))


def step(definition):
    solver = Solver(schema.SolverParameter(train_net_param=definition, base_lr=1e-6, lr_policy="fixed", momentum=0.9))
    interpolate(solver.net)
    return solver.net, lambda: solver.step(1)


def segmenting(definition, count, side):
    definition.layer[0].input_param.shape[0].dim[:] = count, 3, side, side
    return nets.with_loss(definition, [count, 1, side, side])


WORK = {
    "FCN-32s forward, 150 classes": lambda: forward(nets.fcn(32, 150), (1, 3, 375, 500)),
    "resnet18 forward": lambda: forward(architectures.resnet(11, 18, 64), (1, 3, 360, 480)),
    "resnet18 step": lambda: step(segmenting(architectures.resnet(11, 18, 64), 4, 256)),
    "tiny step": lambda: step(segmenting(architectures.tiny(4, 32), 4, 96)),
    "CaffeNet step, batch 8": lambda: step(nets.classifier(nets.caffenet, (8, 3, 227, 227))),
}


def slowdown(net, work, left_out):
    """The median over passes that alternate between the two graphs, or None if the rewrite finds nothing to do."""
    fewer = [rewrite for rewrite in rewrites.REWRITES if rewrite is not left_out]
    plans = [], []
    for plan, chosen in zip(plans, (rewrites.REWRITES, fewer), strict=True):
        with mock.patch.object(rewrites, "REWRITES", chosen), mock.patch.dict(net._plans, clear=True):
            work()
            plan.extend(net._plans.items())
    with_it, without = ([type(node.layer) for _, graph in plan for node in graph.nodes] for plan in plans)
    if with_it == without:
        return None

    def seconds(plan):
        net._plans.update(plan)
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    ratios, end = [], time.perf_counter() + SECONDS
    while len(ratios) < 3 or time.perf_counter() < end:
        ratios.append(seconds(plans[1]) / seconds(plans[0]))
    return statistics.median(ratios) - 1


def without_each_rewrite(peers, folder):
    """how much longer a pass takes without each rewrite"""
    for title, build in WORK.items():
        net, work = build()
        found = {rewrite.__name__: slowdown(net, work, rewrite) for rewrite in rewrites.REWRITES}
        yield f"{title}: " + ", ".join(f"{name} {share:+.0%}" for name, share in found.items() if share is not None)
