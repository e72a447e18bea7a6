"""Caffe's layers, one file per family. Importing a family registers its layers."""

from recaffe.layers import (  # noqa: F401
    activations,
    arithmetic,
    classification,
    convolution,
    dense,
    normalisation,
    pooling,
    segmentation,
    shaping,
    sources,
)
