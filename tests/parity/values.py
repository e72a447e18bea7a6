"""Inputs and weights that both sides can make from a name alone. Caffe's Python 3.6 imports this too."""

import zlib

import numpy as np


def values(name, shape):
    """The start of the name picks the kind of values."""
    random = np.random.RandomState(zlib.crc32(name.encode()))
    kinds = {
        "image": lambda: random.uniform(-1, 1, shape),
        "positive": lambda: random.uniform(0.1, 1, shape),
        "tied": lambda: random.randint(-1, 2, shape),
        "huge": lambda: 100 * random.normal(size=shape),
        "label": lambda: random.randint(0, 3, shape),
        "fraction": lambda: random.uniform(0, 3, shape),
        "sparse": lambda: random.choice([0, 1, 2, 255], shape),
        "void": lambda: np.full(shape, 255),
        "flag": lambda: random.permutation(np.arange(np.prod(shape)) % 3 > 0).reshape(shape),
    }
    kind = next((kind for start, kind in kinds.items() if name.startswith(start)), lambda: random.normal(size=shape))
    return np.asarray(kind(), np.float32)


def blob_values(layer_name, layer_type, index, shape):
    name = f"{layer_name}.{index}"
    if layer_type == "Parameter":
        return values(name, shape)
    return (
        values("positive " + name, shape) if layer_type in ("BatchNorm", "BN") else values("weight " + name, shape) / 2
    )
