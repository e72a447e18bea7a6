"""What a prototxt leaves open, and its caffemodel may settle. A net does not run while it could be silently wrong."""

from collections.abc import Sequence

import torch

from recaffe.errors import NetError, listed
from recaffe.formats import schema
from recaffe.formats.files import PathLike
from recaffe.formats.origins import crops_were_derived, layers_with_batch_statistics
from recaffe.layers.forks.crops import derived_offsets, is_bare
from recaffe.layers.forks.lowering import settle_crops
from recaffe.layers.forks.normalisation import BN
from recaffe.layers.layer import Layer


def open_crops(definition: schema.NetParameter) -> list[str]:
    """The Crops without offsets, if both readings of those are possible and they differ."""
    offsets = derived_offsets(definition)
    is_open = None not in offsets and any(any(found or ()) for found in offsets)
    return list(dict.fromkeys(layer.name for layer in filter(is_bare, definition.layer))) if is_open else []


def undecided(names: Sequence[str], source: PathLike | None) -> NetError:
    return NetError(
        f"{source or 'The net'} has Crop layers without offsets ({listed(names)}), and no weights show which Caffe "
        "it is for. Stock Caffe crops at 0. The forks of HED, CRF-RNN and early FCN derive the offsets, and give "
        "another result. At the top of the prototxt, write `crop_offsets: DERIVED` or `crop_offsets: ZERO`."
    )


class Doubts:
    def __init__(self, definition: schema.NetParameter, layers: Sequence[Layer], source: PathLike | None) -> None:
        self._definition, self._layers, self._source = definition, layers, source
        self._crops = open_crops(definition)
        self._derives: bool | None = None
        self._unfolded: tuple[PathLike, BN, torch.Tensor] | None = None
        self.lender: Doubts | None = None
        """Of the net whose weights this one shares."""

    def hear(self, path: PathLike) -> None:
        """Once the weights of this file are in the net."""
        if self._crops and (derives := crops_were_derived(path, self._crops)) is not None:
            self._settle(derives)
        folded = [layer for layer in self._layers if isinstance(layer, BN) and layer.is_segnet and layer.is_affine]
        if folded and (raw := layers_with_batch_statistics(path)):
            # A script may yet fold them, as SegNet's own does.
            self._unfolded = next(((path, x, x.blobs[0].detach().clone()) for x in folded if x.name in raw), None)

    def check(self) -> None:
        if self._crops:
            if not self.lender or self.lender._derives is None:
                raise undecided(self._crops, self._source)
            self._settle(self.lender._derives)
        if self._unfolded:
            path, layer, loaded = self._unfolded
            if torch.equal(layer.blobs[0], loaded):
                raise NetError(
                    f"{layer.place} is in INFERENCE mode, but {path} is a training snapshot, whose values make no "
                    f"sense there. First run: recaffe fold_statistics TRAIN_PROTOTXT {path} NEW.caffemodel"
                )
            self._unfolded = None

    def _settle(self, derives: bool) -> None:
        settle_crops(self._definition, derives, self._source)
        for layer, spec in zip(self._layers, self._definition.layer, strict=True):
            if is_bare(layer.spec):
                layer.spec.crop_param.CopyFrom(spec.crop_param)
                layer.param = layer.spec.crop_param
        self._crops, self._derives = [], derives
