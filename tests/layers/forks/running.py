"""One-layer nets, written as a fork's prototxt has them."""

from pathlib import Path

import numpy as np
import torch

from recaffe.formats import schema
from recaffe.layers.layer import Context
from recaffe.net.definition import read_definition
from recaffe.net.network import Network


def net_of(text, phase=schema.TEST, **inputs):
    """In the current folder. `inputs` are shapes."""
    declared = "".join(f'input: "{name}" input_shape {{ dim: {list(shape)} }}\n' for name, shape in inputs.items())
    Path("net.prototxt").write_text(declared + text)
    return Network(read_definition("net.prototxt"), phase, Context(source="net.prototxt"))


def through(kind, options="", phase=schema.TEST, tops="y", **inputs):
    """The net and its outputs. `inputs` are arrays, and become the layer's bottoms."""
    tensors = {name: x if torch.is_tensor(x) else torch.tensor(np.array(x, np.float32)) for name, x in inputs.items()}
    links = [*(f'bottom: "{name}"' for name in inputs), *(f'top: "{name}"' for name in tops.split())]
    text = f'layer {{ name: "it" type: "{kind}" {" ".join(links)} {options} }}'
    net = net_of(text, phase, **{name: x.shape for name, x in tensors.items()})
    return net, net(tensors)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))
