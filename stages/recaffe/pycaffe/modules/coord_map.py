"""`caffe.coord_map`: aligning the tops of a NetSpec."""

import numpy as np

from recaffe.layers.spec import Top
from recaffe.net.coordinates import crop, placement_on

__all__ = ["coord_map_from_to", "crop"]


def coord_map_from_to(top_from: Top, top_to: Top) -> tuple[int, np.ndarray, np.ndarray]:
    """(axis, a, b): on each axis after `axis`, index i of the first top lies at a·i + b on the second."""
    placement = placement_on(top_to, top_from)
    scales = np.array([axis.stride for axis in placement], float)
    return 1, scales, np.array([axis.offset for axis in placement], float)
