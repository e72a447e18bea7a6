"""From a NetParameter to a graph, and from a graph to a torch module."""
