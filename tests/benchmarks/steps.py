"""Single steps of the presets: `dinov2` beside plain timm, and what `resnet18` would ask of a GPU."""

from collections import Counter
from unittest import mock

import timm
import torch
from torch.nn import functional as F

from recaffe import process
from recaffe.layers.internals import OperationWatcher
from recaffe.net.hardware import choose_precision, computing_in
from recaffe.segmentation.training import timing
from recaffe.solver.solver import Solver
from recaffe.workflow.workspace.fitting import presets_for

CPU, CLASSES, IMAGE = torch.device("cpu"), 11, (360, 480, 3)


def timed(preset, hardware):
    config = presets_for(preset)
    return timing.time_model(config.model, config, CLASSES, IMAGE, 256, hardware)


def beside_timm(peers, folder):
    """timm has the same squares and encoder, with the same blocks learning, but only a linear head"""
    process.claim()
    precision = choose_precision("auto", CPU)
    ours = timed("dinov2", (CPU, precision))
    encoder = timm.create_model("vit_small_patch14_dinov2", img_size=224).requires_grad_(False)
    head = torch.nn.Linear(encoder.embed_dim, CLASSES)
    learned = torch.nn.ModuleList([encoder.blocks[-4:], head]).requires_grad_()
    optimiser = torch.optim.AdamW(learned.parameters(), fused=True)

    def scores(count):
        return head(encoder.forward_features(torch.rand(count, 3, 224, 224))).flatten(0, 1)

    def step():
        with computing_in(precision, CPU):
            loss = F.cross_entropy(found := scores(4), torch.zeros(len(found), dtype=torch.long))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    rows = {
        "A step, in " + str(precision).removeprefix("torch."): (ours.step, step),
        "An image, in float32": (ours.image, torch.no_grad()(lambda: scores(12))),
    }
    for title, (seconds, work) in rows.items():
        theirs = timing._seconds(work, CPU, least=4)
        yield f"{title}: {theirs / seconds:.2f}x   recaffe {seconds:.2f} s, timm {theirs:.2f} s"


class Counting(OperationWatcher):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, given=(), named=None):
        self.counts["views" if operation.is_view else "kernels"] += 1
        return None if "_fused_" in str(operation) else operation(*given, **named or {})  # Those have no meta form.


def operations(peers, folder):
    """in a step of `resnet18` on the meta device, which takes the GPU's paths"""

    class Counted(Exception):
        pass

    def count(step, *_, **__):
        for _ in range(2):
            with Counting() as counting:
                step()
        raise Counted(counting.counts)

    with (
        mock.patch.multiple(timing, _seconds=count, interpolate_empty=mock.DEFAULT),
        mock.patch.object(Solver, "check"),
    ):
        try:
            timed("resnet18", (torch.device("meta"), torch.float32))
        except Counted as counted:
            [counts] = counted.args
    yield f"{counts.total()} operations, of which {counts['views']} only make a view"
