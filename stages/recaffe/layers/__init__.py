"""Caffe's layers, one file per family. Importing a family registers its layers."""

from recaffe.layers import convolution, normalisation  # noqa: F401
