"""Where a blob's pixels lie on the blob that it came from."""

from dataclasses import dataclass, replace
from fractions import Fraction

from recaffe.errors import NetError
from recaffe.formats import schema


@dataclass(frozen=True)
class Geometry:
    """Along one axis, index i is centred on coordinate `stride`·i + `offset` of the source."""

    stride: Fraction = Fraction(1)
    offset: Fraction = Fraction(0)

    def then(self, later: "Geometry") -> "Geometry":
        return Geometry(self.stride * later.stride, self.offset + self.stride * later.offset)

    def inverse(self) -> "Geometry":
        return Geometry(1 / self.stride, -self.offset / self.stride)


UNMOVED = (Geometry(), Geometry())
"""The height and width of a layer that leaves each pixel in its place."""


@dataclass(frozen=True)
class Window:
    """How a kernel slides, with one entry per spatial axis."""

    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    pad: tuple[int, ...]
    dilation: tuple[int, ...]

    @classmethod
    def of(cls, param: schema.ConvolutionParameter | schema.PoolingParameter, axes: int = 2) -> "Window":
        window = cls(
            _per_axis(param, "kernel_size", axes, default=0),
            _per_axis(param, "stride", axes, default=1),
            _per_axis(param, "pad", axes, default=0),
            _per_axis(param, "dilation", axes, default=1),
        )
        if 0 in window.kernel + window.stride + window.dilation:
            raise NetError("needs a kernel_size, and a stride and dilation, of 1 or more.")
        # A kernel of 1 has nothing to dilate, and oneDNN can crash on one that claims to.
        sides = zip(window.kernel, window.dilation, strict=True)
        return replace(window, dilation=tuple(dilation if kernel > 1 else 1 for kernel, dilation in sides))

    @property
    def extent(self) -> tuple[int, ...]:
        return tuple(dilation * (kernel - 1) + 1 for kernel, dilation in zip(self.kernel, self.dilation, strict=True))

    def geometry(self) -> tuple[Geometry, ...]:
        return tuple(
            Geometry(Fraction(stride), Fraction(extent - 1, 2) - pad)
            for extent, stride, pad in zip(self.extent, self.stride, self.pad, strict=True)
        )


def _per_axis(
    param: schema.ConvolutionParameter | schema.PoolingParameter, name: str, axes: int, default: int
) -> tuple[int, ...]:
    """A setting that is given once, once per axis, or as a pair such as `pad_h` and `pad_w`."""
    given = {field.name: value for field, value in param.ListFields()}
    stem = name.removesuffix("_size")
    if f"{stem}_h" in given or f"{stem}_w" in given:
        if name in given or axes != 2:
            raise NetError(f"has {stem}_h or {stem}_w, which need two spatial axes and no {name}. Keep one form.")
        return given.get(f"{stem}_h", 0), given.get(f"{stem}_w", 0)
    value = given.get(name, default)
    values = (value,) if isinstance(value, int) else tuple(value)
    if len(values) not in (1, axes):
        raise NetError(f"has {len(values)} values of {name} for {axes} spatial axes. Give one, or one per axis.")
    return values * axes if len(values) == 1 else values
