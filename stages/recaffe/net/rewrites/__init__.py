"""Rewrites for speed, from graph to graph. Each is tested against the plain graph."""

from recaffe.net.graph import Graph


def rewritten(graph: Graph) -> Graph:
    return graph
