"""Rewrites for speed, from graph to graph. Each is tested against the plain graph."""

from recaffe.net.graph import Graph
from recaffe.net.rewrites.band import thin_bands
from recaffe.net.rewrites.convolution import fuse_convolutions
from recaffe.net.rewrites.cropping import crop_by_copying
from recaffe.net.rewrites.normalisation import fuse_normalisations
from recaffe.net.rewrites.upsampling import upsample_by_channel
from recaffe.net.rewrites.wide import multiply_wide_layers

REWRITES = (
    thin_bands,
    fuse_convolutions,
    upsample_by_channel,
    crop_by_copying,
    fuse_normalisations,
    multiply_wide_layers,
)


def rewritten(graph: Graph) -> Graph:
    for rewrite in REWRITES:
        graph = rewrite(graph)
    return graph
