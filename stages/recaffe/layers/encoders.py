"""One of timm's models as a layer. Stock Caffe cannot load a net that has it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from recaffe.data.inputs import CHANNELS
from recaffe.errors import NetError, listed, shape_text
from recaffe.layers.layer import BlobSpec, Layer, Shape, Tops, map_shape
from recaffe.layers.registry import at_least, register
from recaffe.layers.resizing import resized
from recaffe.layers.tiles import Tiles
from recaffe.layers.timm_models import anatomy, feature_model, stored_tensors

TILES_AT_ONCE = {"cpu": 4, "cuda": 256}
"""In prediction. On a CPU, more no longer fit its cache."""


@register("Timm", bottoms=1, tops=at_least(1))
class Timm(Layer):
    """Feature maps of a standardised image, which is BGR like all of ours. The model's tensors are the blobs."""

    is_ours = makes_channels = True
    works_in_place = False

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        param, device = self.param, self.context.device
        self.bands, self.model_size = map_shape(bottoms[0])[1], param.model_size or param.tile
        self.strides = self._strides()
        self.size_multiple = max(self.strides)
        with torch.random.fork_rng([]), torch.device("meta" if device.type == "meta" else "cpu"):
            torch.default_generator.manual_seed(self.generator().initial_seed())
            model = feature_model(param.model, param.feature, self.model_size, self.bands, param.drop_path)
        self.channels = [anatomy(param.model).channels[index] for index in param.feature]
        tensors = stored_tensors(model)
        self.names = self._names(list(tensors))
        specs = [
            BlobSpec(tuple(x.shape), learnable=isinstance(x, nn.Parameter), values=x.detach())
            for x in map(tensors.__getitem__, self.names)
        ]
        for x in tensors.values():
            x.data = x.new_empty(0)
        self._run = _Stateless(model.to(device))
        return specs

    def _strides(self) -> list[int]:
        param, known = self.param, anatomy(self.param.model)
        features, count = list(param.feature), len(known.reductions)
        if len(features) != len(self.spec.top) or features != [index for index in range(count) if index in features]:
            raise NetError(f"needs a feature for each top, in rising order, from 0 to {count - 1}.")
        strides = [known.reductions[index] for index in features]
        if param.tile and known.is_plain:
            strides = [max(stride * param.tile // self.model_size, 1) for stride in strides]
        if param.tile % max(strides):
            raise NetError(f"has tile {param.tile}, and features at stride {max(strides)}. Make it a multiple of that.")
        return strides

    def _names(self, known: list[str]) -> list[str]:
        """In the prototxt's order if it gives one, since another release of timm may have another."""
        named = [entry.name for entry in self.spec.param if entry.name]
        if named and sorted(named) != sorted(known):
            odd = sorted(set(named) ^ set(known))
            raise NetError(
                f"names other tensors than this timm's {self.param.model} has: {listed(odd, 3)}. "
                "Install the release of timm that model.json names."
            )
        return named or known

    @property
    def updates_blobs(self) -> bool:
        return self.training and anatomy(self.param.model).has_batch_norm

    @property
    def is_random(self) -> bool:
        return self.training and self.param.drop_path > 0

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        batch, bands, height, width = map_shape(bottoms[0])
        if bands != self.bands or height % self.size_multiple or width % self.size_multiple or not height * width:
            raise NetError(
                f"takes {self.bands} channels, and sides that are multiples of {self.size_multiple}, "
                f"but its bottom is {shape_text(bottoms[0])}. Pad the image."
            )
        pairs = zip(self.channels, self.strides, strict=True)
        return [(batch, channels, height // stride, width // stride) for channels, stride in pairs]

    def forward(self, x: Tensor) -> Tops:
        if self.bands >= CHANNELS:
            x = torch.cat([x[:, :CHANNELS].flip(1), x[:, CHANNELS:]], 1)
        if not self.param.tile:
            return self._features(x, x.shape[2:])
        tiles = Tiles(x, self.param.tile, self.size_multiple)
        squares = tiles.cut(x)
        is_whole = self.training or torch.compiler.is_exporting()
        parts = [
            self._features(resized(part, (self.model_size,) * 2), squares.shape[2:])
            for part in ([squares] if is_whole else squares.split(TILES_AT_ONCE.get(x.device.type, 1)))
        ]
        return tuple(tiles.joined(torch.cat(maps)) for maps in zip(*parts, strict=True))

    def _features(self, x: Tensor, size: Sequence[int]) -> tuple[Tensor, ...]:
        """For an input that stands for an image of this size. Models that do not pad give maps that are too small."""
        tensors = dict(zip(self.names, self.blobs, strict=True))
        maps = self._run(x, tensors, self.training, self.draws() if self.is_random else None)
        sizes = ([side // stride for side in size] for stride in self.strides)
        return tuple(
            y if list(y.shape[2:]) == wanted else resized(y, wanted) for y, wanted in zip(maps, sizes, strict=True)
        )


class _Stateless:
    """A model that takes its tensors with each call, and draws only from the generator that it is given."""

    def __init__(self, model: Any) -> None:
        from timm.layers import DropPath

        self.model = model
        self.generator: torch.Generator | None = None
        self.is_channels_last = getattr(model, "output_fmt", None) == "NHWC"
        self.norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)]
        for norm in self.norms:
            if norm.momentum is not None:  # Then nothing reads the count, which is no blob and would stop a trace.
                norm.num_batches_tracked = None
        for module in model.modules():
            if isinstance(module, DropPath):
                module.register_forward_hook(self._drop_path)

    def __call__(
        self, x: Tensor, tensors: dict[str, Tensor], training: bool, generator: torch.Generator | None
    ) -> list[Tensor]:
        self.model.train().eval()  # Some keep what they work out from their weights until they are told to train.
        for norm in self.norms:
            norm.training = training
        self.generator = generator
        maps = torch.func.functional_call(self.model, tensors, x.contiguous(memory_format=torch.channels_last))
        return [y.permute(0, 3, 1, 2) for y in maps] if self.is_channels_last else maps

    def _drop_path(self, module: Any, _: object, branch: Tensor) -> Tensor:
        if not self.generator:
            return branch
        kept = 1 - module.drop_prob
        mask = branch.new_empty(len(branch), *[1] * (branch.ndim - 1)).bernoulli_(kept, generator=self.generator)
        return branch * mask.div_(kept)
