"""Writing the small nets that are compared with Caffe.

Names say what a blob is. Those that values.py makes integers are Inputs; other inputs are Parameter layers, so that
they get gradients. Each top whose name starts with y enters the loss through random, frozen weights.
"""

from dataclasses import dataclass, field

from recaffe.formats import schema
from recaffe.layers.registry import LAYER_TYPES

MAP = (2, 3, 7, 6)
SMALL = (2, 3, 4, 3)
SCORES = (2, 4, 3, 2)
LABELS = (2, 1, 3, 2)
GIVEN = ("label", "fraction", "sparse", "void", "flag", "fixed")


@dataclass
class Case:
    text: str
    job: dict = field(default_factory=dict)
    """Arguments of `run_net` in oracle.py."""


def layer(kind, bottoms="x", tops="y", options="", more="", name=None):
    links = [f'bottom: "{blob}"' for blob in bottoms.split()] + [f'top: "{blob}"' for blob in tops.split()]
    options = options and f"{LAYER_TYPES[kind].options_field} {{ {options} }}"
    name = name or "_".join([kind.lower(), *tops.split()[:1]])
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(links)} {options} {more} }}\n'


def source(name, shape):
    kind = "Input" if name.startswith(GIVEN) else "Parameter"
    return layer(kind, "", name, f"shape {{ dim: {list(shape)} }}", name=name)


def probe(top):
    options = "axis: 0 num_axes: -1"
    return layer("Scale", top, f"probe_{top}", options, "param { lr_mult: 0 } loss_weight: 1", name=f"probe_{top}")


def net(inputs, *layers, probes="y", **job):
    text = "".join([*(source(*entry) for entry in inputs.items()), *layers, *map(probe, probes.split())])
    return Case(text, {"phase": schema.TRAIN, "backward": True} | job)


def one(kind, options="", tops="y", more="", job=None, **inputs):
    inputs = inputs or {"x": SMALL}
    probes = " ".join(top for top in tops.split() if top.startswith("y"))
    return net(inputs, layer(kind, " ".join(inputs), tops, options, more), probes=probes, **job or {})


def each(kind, *options, **arguments):
    """A case for each set of options, named by them and by the inputs."""
    inputs = [f"{name}{list(shape)}" for name, shape in arguments.items() if isinstance(shape, tuple)]
    labels = [*inputs, arguments.get("more", ""), str(arguments.get("job", ""))]
    return {" ".join(filter(None, [kind, text, *labels])): one(kind, text, **arguments) for text in options or [""]}


def loss(kind, *options, loss_param="", **inputs):
    more = "loss_weight: 1.5" + (loss_param and f" loss_param {{ {loss_param} }}")
    return each(kind, *options, tops="loss", more=more, **inputs)


def merged(*groups):
    cases = {name: case for group in groups for name, case in group.items()}
    assert len(cases) == sum(map(len, groups))
    return cases


FORWARD = {"backward": False}
TESTING = {"phase": schema.TEST}
