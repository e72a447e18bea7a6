"""What a prototxt leaves open, and its caffemodel may settle. A net does not run while it could be silently wrong."""

import logging
from collections.abc import Sequence

import torch

from recaffe.errors import NetError, listed
from recaffe.formats import schema
from recaffe.formats.files import PathLike
from recaffe.formats.origins import crops_were_derived, were_folded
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
        self._lender: Doubts | None = None

    def hear(self, path: PathLike) -> None:
        """Once the weights of this file are in the net."""
        if self._crops and (derives := crops_were_derived(path, self._crops)) is not None:
            self._settle(derives)
        segnets = [layer for layer in self._layers if isinstance(layer, BN) and layer.is_segnet]
        stored = were_folded(path) if segnets else {}
        for layer in segnets:
            if stored.get(layer.name) is False and layer.is_affine:  # A script may yet fold them, as SegNet's own does.
                self._unfolded = path, layer, layer.blobs[0].detach().clone()
                return
            if stored.get(layer.name) and layer.needs_folding:
                logging.getLogger("recaffe").warning(
                    f"{layer.place} is in LEARN mode, but {path} has its statistics folded in. "
                    "Until it is trained anew, the net gives other results than the deploy net."
                )
                return

    def follow(self, lender: "Doubts") -> None:
        """When the net begins to share the weights of another."""
        learning = {layer.name for layer in lender._layers if isinstance(layer, BN) and layer.needs_folding}
        for layer in self._layers:
            if isinstance(layer, BN) and layer.is_affine and layer.name in learning:
                raise NetError(
                    f"{layer.place} is in INFERENCE mode, but shares its weights with one in LEARN mode, where they "
                    "mean something else. Use LEARN in both."
                )
        self._lender = lender

    def check(self) -> None:
        if self._crops:
            if not self._lender or self._lender._derives is None:
                raise undecided(self._crops, self._source)
            self._settle(self._lender._derives)
        self.check_folded()

    def check_folded(self) -> None:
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
