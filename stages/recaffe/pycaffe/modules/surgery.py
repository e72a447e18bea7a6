"""FCN's `surgery`, on pycaffe's nets."""

from collections.abc import Iterable

import numpy as np

from recaffe.errors import NetError, shape_text, suggestion
from recaffe.layers.fillers import bilinear_kernel
from recaffe.net import loading
from recaffe.net.interpolation import interpolate
from recaffe.pycaffe.blobs import ParamBlob
from recaffe.pycaffe.net import Net


def transplant(new_net: Net, net: Net, suffix: str = "") -> None:
    """Copies each layer's blobs to the layer of its name and `suffix`. Shapes may differ, but counts may not."""
    new_net.network.before_change()
    weights = net.network.weights()
    outcomes = loading.transplant(new_net.network, {name + suffix: arrays for name, arrays in weights.items()})
    for name in weights:
        outcome = outcomes.get(name + suffix)
        verb = {"copied": "copying", "reshaped": "coercing"}.get(outcome or "")
        print(f"{verb} {name} -> {name + suffix}" if verb else f"dropping {name}")


def interp(net: Net, layers: Iterable[str] | None = None) -> None:
    """Makes these Deconvolutions, or all of them, bilinear upsampling."""
    net.network.before_change()
    interpolate(net.network, layers)


def upsample_filt(size: int) -> np.ndarray:
    return bilinear_kernel(size).numpy()


def expand_score(new_net: Net, new_layer: str, net: Net, layer: str) -> None:
    """Copies a score layer's weights and biases into the first classes of a wider one."""
    pairs = list(zip(_blobs_of(new_net, new_layer), _blobs_of(net, layer), strict=False))
    for new, old in pairs:
        if new.shape[1:] != old.shape[1:] or new.shape[0] < old.shape[0]:
            raise NetError(
                f'"{layer}" has a blob of {shape_text(old.shape)}, which does not fit in the {shape_text(new.shape)} '
                f'of "{new_layer}". The new layer needs the same inputs and at least as many classes.'
            )
    for new, old in pairs:
        new.data[: old.shape[0]] = old.data


def _blobs_of(net: Net, layer: str) -> list[ParamBlob]:
    if layer not in net.params:
        raise NetError(f'The net has no layer "{layer}" with weights. {suggestion(layer, net.params)}')
    return net.params[layer]
