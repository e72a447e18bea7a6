"""Caffe's layers, one file per family. Importing a family registers its layers."""

from typing import Any

from recaffe.layers import (  # noqa: F401
    activations,
    arithmetic,
    array_data,
    classification,
    convolution,
    dense,
    encoders,
    forks,
    image_data,
    losses,
    normalisation,
    pooling,
    recurrent,
    resizing,
    segmentation,
    shaping,
    sources,
    spec,
)


def __getattr__(name: str) -> Any:
    """`recaffe.layers` also stands for pycaffe's `layers`, as in `layers.ReLU(x)`."""
    if not name[0].isupper():
        raise AttributeError(name)
    return getattr(spec.layers, name)
