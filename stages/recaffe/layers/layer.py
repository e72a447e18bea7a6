"""What every layer has in common."""

import copy
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from recaffe.errors import NetError, shape_text
from recaffe.formats import schema
from recaffe.formats.blobs import Shape
from recaffe.formats.files import PathLike
from recaffe.formats.prototxt import locate_layer
from recaffe.layers.blob import owner_of
from recaffe.layers.geometry import UNMOVED, Geometry
from recaffe.layers.indices import IndexCheck

Tops = Tensor | tuple[Tensor, ...]


@dataclass
class Context:
    """What the layers of one net share. Batches and random draws are functions of it, so they need no saved state."""

    seed: int = 0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    ranks: int = 1
    step: int = 0
    """How many forward passes came before this one."""
    source: PathLike | None = None
    """The prototxt, for error messages."""


class BlobSpec(NamedTuple):
    shape: Shape
    filler: schema.FillerParameter | None = None
    """Zeros without one."""
    learnable: bool = True
    values: Tensor | None = None
    """In the place of a filler."""


class Layer(nn.Module):
    """A function from bottoms to tops. A NetError from any method is completed with the layer's `place`."""

    # `register` sets these three.
    bottom_counts: ClassVar[range]
    top_counts: ClassVar[range]
    options_field: ClassVar[str | None] = None

    # Traits, by which other code tells layers apart. It never looks at their type's name.
    is_loss = False
    """Its first top has a loss weight of 1 by default, and need not be named."""
    label_bottom: int | None = None
    """The position of the bottom that holds the truth."""
    is_input = False
    """The caller gives its tops."""
    is_alias = False
    """Its tops are its bottom's memory."""
    works_in_place = True
    is_decision = False
    """At a net's end, it turns scores into probabilities or classes."""
    upsamples = False
    """Its first blob holds kernels that spread each pixel out."""
    makes_channels = False
    """Its top's channels mean something new, however many they are."""
    takes_one_size = False
    size_multiple = 1
    """It takes only heights and widths that this divides."""
    is_ours = False
    """It may stand in a deploy net, though stock Caffe lacks it."""
    value_bottoms = slice(None)
    """The others give only a size."""
    keeps_statistics = False
    """Its blobs are sums of what it has seen, and never get a gradient."""
    stateful = False
    """Running it again at the same step could give other tops, or would repeat an effect outside the net."""
    runs_code = False
    """The user's own, even to find its shapes."""

    checked: IndexCheck | None = None
    """If it takes labels or other indices."""

    def __init__(self, spec: schema.LayerParameter, context: Context) -> None:
        super().__init__()
        self.spec = spec
        self.name: str = spec.name
        self.param: Any = getattr(spec, self.options_field) if self.options_field else None
        self.context = context
        self.training = spec.phase == schema.TRAIN
        self.blobs: list[Tensor] = []

    def setup(self, *bottoms: Shape) -> list[BlobSpec] | None:
        """Runs once, before all else: checks the options, and says which blobs the layer stores, if any."""

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        """The tops' shapes. Runs whenever the bottoms' shapes change, and refuses those that do not fit."""
        raise NotImplementedError

    def hold(self, blobs: list[Tensor]) -> None:
        """Takes the blobs that `setup` asked for. One that is shared under another shape is a view of its owner."""
        self.blobs = blobs
        for index, blob in enumerate(blobs):
            self.register_parameter(str(index), owner_of(blob))

    def adapt_to(self, arrays: Sequence[np.ndarray | Tensor]) -> None:
        """Sees the arrays that it is about to get, in case its options left their layout open."""

    def with_blobs(self, blobs: list[Tensor]) -> Self:
        twin = copy.copy(self)
        twin.blobs = blobs
        return twin

    @property
    def updates_blobs(self) -> bool:
        """In a forward pass."""
        return False

    @property
    def is_random(self) -> bool:
        """Whether a forward pass calls `draws`."""
        return False

    @property
    def selects(self) -> bool:
        """Whether the values decide which places it reads or names, or how many. A compiler may settle ties anew."""
        return False

    @property
    def is_affine(self) -> bool:
        """Whether, as things are, it only does what `affine` says."""
        return False

    def affine(self) -> tuple[Tensor, Tensor]:
        """A factor and a shift for each channel."""
        raise NotImplementedError

    def multiply_adds(self, bottoms: list[Shape], tops: list[Shape]) -> int:
        """Of the products with weights, which are nearly all of a net's arithmetic."""
        return 0

    def geometry(self) -> tuple[Geometry, ...] | None:
        """Where the top's rows and columns lie on the first bottom's; None if they have no such place."""
        return None

    def generator(self, *counters: int) -> torch.Generator:
        """Random numbers that depend only on the seed, the layer's name and the counters."""
        entropy = np.random.SeedSequence([self.context.seed, zlib.crc32(self.name.encode()), len(counters), *counters])
        device, seed = self.context.device, int(entropy.generate_state(1, np.uint64)[0])
        return torch.Generator(device if device.type == "cuda" else "cpu").manual_seed(seed)

    def draws(self) -> torch.Generator:
        """The random numbers of this forward pass."""
        return self.generator(self.context.step, self.context.rank)

    @property
    def place(self) -> str:
        return place_of(self.spec, self.context.source)


class Pointwise(Layer):
    """A layer whose top has its first bottom's shape and geometry."""

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [bottoms[0]]

    def geometry(self) -> tuple[Geometry, ...] | None:
        return UNMOVED


def place_of(spec: schema.LayerParameter, source: PathLike | None) -> str:
    """The start of a sentence about a layer: `train.prototxt:412: layer "fc6" (Convolution)`."""
    location = f"{locate_layer(source, spec)}: " if source else ""
    return f'{location}layer "{spec.name}" ({spec.written_type or spec.type})'


def map_shape(shape: Shape) -> Shape:
    if len(shape) != 4:
        raise NetError(f"needs a bottom with 4 axes, but its bottom is {shape_text(shape)}. Reshape it first.")
    return shape


def fitting(sizes: Shape, kernel: Shape, bottom: Shape) -> Shape:
    """The sizes that a window gives, if it has room for any."""
    if any(size < 1 for size in sizes):
        raise NetError(
            f"has a {shape_text(kernel)} kernel, and a bottom of only {shape_text(bottom)}. Use a larger input."
        )
    return sizes


def axis_of(shape: Shape, axis: int) -> int:
    """A Caffe axis, which may count from the end, as an index."""
    if not -len(shape) <= axis < len(shape):
        raise NetError(f"has axis {axis}, but its bottom is {shape_text(shape)}. Choose one of that blob's axes.")
    return axis % len(shape)
