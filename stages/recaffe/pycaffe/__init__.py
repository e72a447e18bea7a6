"""The pycaffe-shaped face of the engine."""
