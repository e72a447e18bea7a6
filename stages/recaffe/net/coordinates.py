"""Aligning the tops of a NetSpec, from the geometry of the layers between them."""

from recaffe.errors import NetError
from recaffe.layers.geometry import UNMOVED, Geometry
from recaffe.layers.layer import Context
from recaffe.layers.registry import LAYER_TYPES
from recaffe.layers.spec import Top, layers, upstream

Placement = tuple[Geometry, ...]
"""One Geometry per spatial axis."""


def placements(top: Top) -> dict[Top, Placement]:
    """Where the top lies on each top that it derives from, nearest first."""
    found: dict[Top, Placement] = {top: UNMOVED}
    for function in reversed(upstream([top])):
        reached = [found[made] for made in function.tops if made in found]
        if not (reached and function.inputs and function.type_name in LAYER_TYPES):
            continue
        layer = LAYER_TYPES[function.type_name](function.spec(), Context())
        if geometry := layer.geometry():
            placement = tuple(step.then(later) for step, later in zip(geometry, reached[0], strict=True))
            for source in function.inputs[layer.value_bottoms]:
                found.setdefault(source, placement)
    return found


def placement_on(top: Top, reference: Top) -> Placement:
    """Where the reference's rows and columns lie on the top's."""
    ours, theirs = placements(top), placements(reference)
    for common in theirs:
        if common in ours:
            return tuple(a.inverse().then(b) for a, b in zip(ours[common], theirs[common], strict=True))
    raise NetError(
        "The two tops have no common source through layers that keep their geometry, so they cannot be aligned."
    )


def crop(top: Top, reference: Top) -> Top:
    """A Crop layer that aligns the top with the reference, and cuts it to that size."""
    placement = placement_on(top, reference)
    if any(axis.stride != 1 for axis in placement):
        raise NetError(f"The strides of the tops to align differ by a factor of {placement[0].stride}. Resample one.")
    offsets = [axis.offset for axis in placement]
    if any(offset < 0 or offset.denominator != 1 for offset in offsets):
        found = " and ".join(map(str, offsets))
        raise NetError(
            f"Aligning the tops needs crop offsets of {found}, which must be whole and not negative. Pad more."
        )
    whole = [int(offset) for offset in offsets]
    return layers.Crop(top, reference, crop_param={"axis": 2, "offset": whole[:1] if len(set(whole)) == 1 else whole})
