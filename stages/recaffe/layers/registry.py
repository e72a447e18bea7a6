"""Layer classes by their Caffe type."""

import sys
from collections.abc import Callable

from recaffe.errors import NetError
from recaffe.formats import schema
from recaffe.layers.layer import Context, Layer

LAYER_TYPES: dict[str, type[Layer]] = {}
LATE_TYPES = ("Python",)
"""They run a user's code, and so are registered only once pycaffe is imported."""


def at_least(count: int) -> range:
    return range(count, sys.maxsize)


def register[L: type[Layer]](
    name: str, bottoms: int | range, tops: int | range, options: str | None = None
) -> Callable[[L], L]:
    """`options` is the layer's field that becomes `self.param`; by default, the one of type `<name>Parameter`."""

    def add(layer_type: L) -> L:
        if taken := LAYER_TYPES.get(name):
            raise NetError(f'The layer type "{name}" is taken, by {taken.__module__}. Choose another name.')
        layer_type.bottom_counts = range(bottoms, bottoms + 1) if isinstance(bottoms, int) else bottoms
        layer_type.top_counts = range(tops, tops + 1) if isinstance(tops, int) else tops
        layer_type.options_field = options or options_field(name)
        LAYER_TYPES[name] = layer_type
        return layer_type

    return add


def traits(spec: schema.LayerParameter) -> type[Layer]:
    """An unknown type has the usual ones."""
    return LAYER_TYPES.get(spec.type, Layer)


def options_field(name: str) -> str | None:
    for field in schema.LayerParameter.DESCRIPTOR.fields:
        if field.message_type and field.message_type.name == f"{name}Parameter":
            return field.name
    return None


def create_layer(spec: schema.LayerParameter, context: Context) -> Layer:
    layer_type = LAYER_TYPES[spec.type]
    _check_count("bottom", len(spec.bottom), layer_type.bottom_counts)
    _check_count("top", len(spec.top), layer_type.top_counts)
    return layer_type(spec, context)


def _check_count(kind: str, found: int, allowed: range) -> None:
    if found not in allowed:
        wanted = f"{allowed.start} or more" if allowed.stop == sys.maxsize else " or ".join(map(str, allowed))
        raise NetError(f"has {found} {kind} blobs. Give it {wanted}.")
