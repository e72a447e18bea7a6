"""Our side of what oracle.py does."""

from pathlib import Path

import torch

from recaffe.formats import schema
from recaffe.formats.prototxt import read_net
from recaffe.layers.blob import owner_of
from recaffe.net.definition import net_state
from recaffe.net.graph import Value
from recaffe.net.network import Network
from tests.parity.values import blob_values, values


def build(case, fast=False, context=None):
    """In a folder that has the cases' files."""
    Path("case.prototxt").write_text(case.text)
    definition, job = read_net("case.prototxt"), case.job
    state = net_state(definition, job.get("phase", schema.TEST), job.get("level", 0), job.get("stages"))
    net = Network(definition, state, context, fast)
    set_blobs(net)
    if "arrays" in job:
        net.layers[0].set_arrays(values("image", job["arrays"]), values("label", job["arrays"][:1]))
    return net


def set_blobs(net):
    for layer in net.layers:
        for index, blob in enumerate(layer.blobs):
            owner_of(blob).assign(
                blob_values(layer.name, layer.spec.written_type or layer.spec.type, index, tuple(blob.shape))
            )


def inputs(net):
    step, device = net.context.step, net.context.device
    shapes = {name: net.shapes[Value(name)] for name in net.inputs}
    return {Value(name): torch.tensor(values(f"{name}.{step}", shape), device=device) for name, shape in shapes.items()}


def stored(net):
    """Each layer's blobs, under the oracle's names."""
    return {f"{layer.name}.{index}": blob for layer in net.layers for index, blob in enumerate(layer.blobs)}
