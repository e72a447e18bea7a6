"""What `net.blobs` and `net.params` hold."""

import numpy as np
from torch import Tensor

from recaffe.errors import NetError, shape_text
from recaffe.layers.blob import owner_of
from recaffe.layers.layer import Layer, Shape
from recaffe.pycaffe.buffers import Blob, checked_shape
from recaffe.pycaffe.replay.live import LiveNetwork


class NetBlob(Blob):
    def __init__(self, network: LiveNetwork, name: str) -> None:
        self._network, self._name = network, name

    @property
    def shape(self) -> Shape:
        return self._network.memory.buffer(self._name).shape

    @property
    def data(self) -> np.ndarray:
        return self._network.memory.buffer(self._name).array()

    @property
    def diff(self) -> np.ndarray:
        return self._network.diffs.of_blob(self._name, self.shape).array()

    def reshape(self, *sizes: int) -> None:
        self._network.memory.buffer(self._name).reshape(checked_shape(sizes))


class ParamBlob(Blob):
    """After a solver's step, `diff` is what the step took off `data`."""

    def __init__(self, network: LiveNetwork, layer: Layer, index: int) -> None:
        self._network, self._layer, self._index = network, layer, index

    @property
    def _tensor(self) -> Tensor:
        return self._layer.blobs[self._index]

    @property
    def shape(self) -> Shape:
        return tuple(self._tensor.shape)

    @property
    def data(self) -> np.ndarray:
        self._network.before_change([owner_of(self._tensor)])
        return owner_of(self._tensor).lend().reshape(self.shape)

    @property
    def diff(self) -> np.ndarray:
        self._network.catch_up()
        return self._network.diffs.of_weight(owner_of(self._tensor)).array().reshape(self.shape)

    def reshape(self, *sizes: int) -> None:
        if checked_shape(sizes) != self.shape:
            raise NetError(
                f"{self._layer.place} has a blob of {shape_text(self.shape)}, which cannot become "
                f"{shape_text(sizes)}. Change the prototxt, build a second net, and copy the values over."
            )
