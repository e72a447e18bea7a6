"""Turns a definition into nodes: creates the layers, finds their shapes, and fills or shares their blobs."""

import math
from collections.abc import Container

import torch
from torch import Tensor

from recaffe.errors import NetError, RecaffeError, shape_text
from recaffe.formats import schema
from recaffe.formats.blobs import MAX_BLOB_SIZE, to_array
from recaffe.layers.blob import Blob
from recaffe.layers.fillers import fill
from recaffe.layers.layer import BlobSpec, Context, Layer, Shape, place_of
from recaffe.layers.registry import LAYER_TYPES, create_layer
from recaffe.net.graph import Node, Value, blamed


class Wiring:
    def __init__(self, definition: schema.NetParameter, context: Context, unfilled: Container[str] = ()) -> None:
        """`unfilled` names the layers whose blobs are about to be replaced."""
        self._unfilled = unfilled
        self._forces_backward = definition.force_backward
        self.context = context
        self.layers: list[Layer] = []
        self.nodes: list[Node] = []
        self.latest: dict[str, Value] = {}
        self.shapes: dict[Value, Shape] = {}
        self.loss_weights: dict[Value, float] = {}
        self._shared: dict[str, tuple[Blob, schema.ParamSpec]] = {}
        for spec in definition.layer:
            try:
                self._add(spec)
            except RecaffeError as error:
                raise blamed(place_of(spec, context.source), error) from None

    def _add(self, original: schema.LayerParameter) -> None:
        spec = schema.LayerParameter()
        spec.CopyFrom(original)
        if LAYER_TYPES[spec.type].is_loss and not spec.top:
            spec.top.append(f"(automatic {len(self.nodes)})")
        layer = create_layer(spec, self.context)
        _check_lengths(spec)

        bottoms = tuple(self.latest[name] for name in spec.bottom)
        bottom_shapes = [self.shapes[bottom] for bottom in bottoms]
        self._give_blobs(layer, layer.setup(*bottom_shapes) or [])
        tops = tuple(Value(name, self.latest[name].version + 1 if name in self.latest else 0) for name in spec.top)
        for top, shape in zip(tops, layer.shapes(*bottom_shapes), strict=False):
            self.shapes[top] = _within_limit(tuple(shape))

        weights = spec.loss_weight or [float(layer.is_loss)]
        self.loss_weights.update((top, weight) for top, weight in zip(tops, weights, strict=False) if weight)
        self.latest.update((top.blob, top) for top in tops if top.blob in original.top)
        stopped = () if self._forces_backward else (index for index, on in enumerate(spec.propagate_down) if not on)
        self.layers.append(layer)
        self.nodes.append(Node(layer, bottoms, tops, frozenset(stopped)))

    def _give_blobs(self, layer: Layer, wanted: list[BlobSpec]) -> None:
        if wanted and any(other.blobs and other.name == layer.name for other in self.layers):
            raise NetError("has the name of an earlier layer, and weights are stored by name. Rename one of them.")
        options = list(layer.spec.param)
        if len(options) > len(wanted):
            raise NetError(f"has {len(options)} param entries for {len(wanted)} blobs. Remove the extra ones.")
        options += [schema.ParamSpec() for _ in wanted[len(options) :]]
        blobs = []
        for index, (blob_spec, option) in enumerate(zip(wanted, options, strict=True)):
            if option.name in self._shared:
                blobs.append(self._share(blob_spec, option))
                continue
            blob = Blob(self._starting_values(layer, index, blob_spec))
            if not blob_spec.learnable:
                if option.HasField("lr_mult") and option.lr_mult:
                    raise NetError(f"has lr_mult {option.lr_mult:g} on a blob that is not learned. Make it 0.")
                option = schema.ParamSpec(name=option.name, lr_mult=0, decay_mult=option.decay_mult)
            _set_multipliers(blob, option)
            if option.name:
                self._shared[option.name] = blob, schema.ParamSpec.FromString(option.SerializeToString())
            blobs.append(blob)
        layer.hold(blobs)

    def _starting_values(self, layer: Layer, index: int, wanted: BlobSpec) -> Tensor:
        shape = _within_limit(wanted.shape)
        if self.context.device.type == "meta" or layer.name in self._unfilled:
            return torch.empty(shape, device="meta")
        if index < len(layer.spec.blobs):
            given = to_array(layer.spec.blobs[index])
            if given.size != math.prod(shape):
                raise NetError(
                    f"needs a blob of {shape_text(shape)}, but its definition has {shape_text(given.shape)}."
                )
            return torch.tensor(given, device=self.context.device).reshape(shape)
        if wanted.values is not None:
            return wanted.values.to(self.context.device)
        return fill(shape, wanted.filler, layer.generator(index))

    def _share(self, wanted: BlobSpec, option: schema.ParamSpec) -> Tensor:
        blob, agreed = self._shared[option.name]
        permissive = option.share_mode == schema.ParamSpec.PERMISSIVE and math.prod(wanted.shape) == blob.numel()
        if wanted.shape != blob.shape and not permissive:
            raise NetError(
                f'needs "{option.name}" to be {shape_text(wanted.shape)}, but its first user made it '
                f"{shape_text(blob.shape)}. Give it another name."
            )
        for multiplier in "lr_mult", "decay_mult":
            if option.HasField(multiplier):
                if agreed.HasField(multiplier) and getattr(agreed, multiplier) != getattr(option, multiplier):
                    raise NetError(
                        f'gives "{option.name}" another {multiplier} than an earlier layer. Make them equal.'
                    )
                setattr(agreed, multiplier, getattr(option, multiplier))
        _set_multipliers(blob, agreed)
        return blob if wanted.shape == blob.shape else blob.view(wanted.shape)


def _set_multipliers(blob: Blob, option: schema.ParamSpec) -> None:
    blob.lr_mult, blob.decay_mult = option.lr_mult, option.decay_mult
    blob.takes_muon = option.muon
    blob.requires_grad_(option.lr_mult != 0)


def _check_lengths(spec: schema.LayerParameter) -> None:
    for setting, kind in ("loss_weight", "top"), ("propagate_down", "bottom"):
        given, needed = len(getattr(spec, setting)), len(getattr(spec, kind))
        if given not in (0, needed):
            raise NetError(f"has {given} values of {setting} for {needed} {kind} blobs. Give none, or one for each.")


def _within_limit(shape: Shape) -> Shape:
    if math.prod(shape) > MAX_BLOB_SIZE or min(shape, default=0) < 0:
        raise NetError(
            f"needs a blob of {shape_text(shape)}, and a blob holds 0 to {MAX_BLOB_SIZE:,} values. Check its sizes."
        )
    return shape
