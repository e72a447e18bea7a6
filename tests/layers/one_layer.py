from google.protobuf import text_format

from recaffe.formats import schema
from recaffe.layers.layer import Context
from recaffe.net.network import Network
from tests.parity.building import layer


def network(text, phase=schema.TRAIN, **context):
    return Network(text_format.Parse(text, schema.NetParameter()), phase, Context(**context), fast=False)


def applied(kind, options, *shapes, tops="y", more="", **settings):
    """A net of one layer, with the inputs x0, x1, …"""
    names = " ".join(f"x{index}" for index in range(len(shapes)))
    given = layer("Input", "", names, " ".join(f"shape {{ dim: {list(shape)} }}" for shape in shapes)) if shapes else ""
    return network(given + layer(kind, names, tops, options, more), **settings)


def top_of(kind, options, x, **settings):
    return applied(kind, options, x.shape, **settings)({"x0": x})["y"]
