"""Batch normalisation that includes its scale and shift: y = γ·(x − μ)/√(v + eps) + β."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from recaffe.errors import NetError, shape_text
from recaffe.formats import schema
from recaffe.formats.origins import SEGNET_OPTIONS
from recaffe.layers.blob import owner_of
from recaffe.layers.layer import BlobSpec, Pointwise, Shape, Tops, axis_of
from recaffe.layers.registry import register

SEGNET_EPS = 1e-9
PSPNET_OPTIONS = ("slope_filler", "bias_filler", "momentum", "eps", "frozen")


class ScaledNorm(Pointwise):
    roles: Sequence[str]
    """What each blob is: `scale`, `shift`, `mean`, `variance`, or the lone number that nothing reads."""
    eps: float
    momentum: float
    """The share of the stored statistics that a batch leaves."""

    def blob(self, role: str) -> Tensor:
        return self.blobs[self.roles.index(role)].view(-1)

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        if bottoms[0][1:2] != (len(self.blob("scale")),):
            raise NetError(f"was built for {len(self.blob('scale'))} channels, not for {shape_text(bottoms[0])}.")
        return [bottoms[0]]

    @property
    def is_affine(self) -> bool:
        return not self.updates_blobs

    def affine(self) -> tuple[Tensor, Tensor]:
        factor = self.blob("scale") * (self.blob("variance") + self.eps).rsqrt()
        return factor, self.blob("shift") - factor * self.blob("mean")

    def forward(self, x: Tensor) -> Tops:
        if self.is_affine:
            factor, shift = (each.view(-1, *[1] * (x.ndim - 2)).to(x.dtype) for each in self.affine())
            return torch.addcmul(shift, x, factor)
        y, *statistics = self.by_batch(x)
        with torch.no_grad():
            stored = self.blob("mean"), self.blob("variance")
            share = torch.where(self.starts_anew(), 1, 1 - self.momentum)
            for old, new in zip(stored, statistics, strict=True):
                old.lerp_(new, share)
        return y

    def starts_anew(self) -> Tensor:
        """Whether this batch's statistics replace the stored ones."""
        return self.blob("mean").new_zeros((), dtype=torch.bool)

    def by_batch(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The top, and the batch's mean and biased variance."""
        scale, shift = self.blob("scale"), self.blob("shift")
        mean, variance = scale.detach().new_zeros(2, len(scale))
        count = x.numel() // len(scale)
        y = torch.batch_norm(x, scale, shift, mean, variance, True, 1, self.eps, True)
        return y, mean.clone(), variance * ((count - 1) / count) if count > 1 else torch.zeros_like(mean)


@register("BN", bottoms=1, tops=range(1, 4))
class BN(ScaledNorm):
    """PSPNet's stores its statistics. SegNet's has only γ and β, and ignores the phase.

    In LEARN mode it uses each batch's statistics, which further tops may give. In INFERENCE mode it uses none.
    """

    recorded: list[tuple[Tensor, Tensor]] | None = None
    """While a list, it gains the mean and variance of each batch."""

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        param = self.param
        segnet, pspnet = (any(map(param.HasField, names)) for names in (SEGNET_OPTIONS, PSPNET_OPTIONS))
        if segnet and pspnet:
            raise NetError("has options of both SegNet's BN and PSPNet's. Keep one kind.")
        self._is_open = not (segnet or pspnet)
        self._become(is_segnet=segnet)
        shape = (1, bottoms[0][axis_of(bottoms[0], 1)], 1, 1)
        if segnet:
            return [BlobSpec(shape, param.scale_filler), BlobSpec(shape, param.shift_filler)]
        for entry in self.spec.param[0 if param.frozen else 2 :]:
            entry.lr_mult = 0
        return [
            *(BlobSpec(shape, filler, not param.frozen) for filler in (param.slope_filler, param.bias_filler)),
            *(BlobSpec(shape, schema.FillerParameter(value=value), False) for value in (0, float(param.frozen))),
        ]

    def _become(self, is_segnet: bool) -> None:
        self.is_segnet, self.momentum = is_segnet, self.param.momentum
        self.roles = ("scale", "shift", "mean", "variance")[: 2 if is_segnet else 4]
        self.eps = SEGNET_EPS if is_segnet else self.param.eps

    def adapt_to(self, arrays: Sequence[np.ndarray | Tensor]) -> None:
        """Without options, only the number of arrays tells the two apart."""
        if self._is_open and len(arrays) == 2:
            self._become(is_segnet=True)
            self.blobs = self.blobs[:2]

    @property
    def needs_folding(self) -> bool:
        """Its weights mean something only together with a batch's statistics."""
        return self.is_segnet and self.param.bn_mode == schema.BNParameter.LEARN

    @property
    def updates_blobs(self) -> bool:
        return self.training and not (self.is_segnet or self.param.frozen)

    @property
    def is_affine(self) -> bool:
        return super().is_affine and not self.needs_folding

    def affine(self) -> tuple[Tensor, Tensor]:
        return (self.blob("scale"), self.blob("shift")) if self.is_segnet else super().affine()

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        if self.spec.top[1:] and not (self.needs_folding or self._is_open):
            raise NetError("has tops for the statistics, which only LEARN mode gives. Remove them.")
        return [*super().shapes(*bottoms), *[tuple(self.blobs[0].shape)] * 2]

    def forward(self, x: Tensor) -> Tops:
        if not self.needs_folding:
            return super().forward(x)
        y, mean, variance = self.by_batch(x)
        if self.recorded is not None:
            self.recorded.append((mean, variance))
        return (y, mean.view(1, -1, 1, 1), variance.view(1, -1, 1, 1))[: len(self.spec.top)]


@register("NVBatchNorm", bottoms=1, tops=1, options="batch_norm_param")
class NVBatchNorm(ScaledNorm):
    """NVCaffe's BatchNorm. Its five blobs have had three orders, which the place of the lone number gives away."""

    ORDERS = (
        ("scale", "shift", "number", "mean", "variance"),
        ("scale", "shift", "mean", "variance", "number"),
        ("mean", "variance", "number", "scale", "shift"),
    )

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        param, entries = self.param, self.spec.param
        is_late = param.scale_bias or not (entries and entries[0].lr_mult)
        self.roles = self.ORDERS[2 if is_late else 1]
        self.eps, self.momentum = max(param.eps, 1e-5) if is_late else param.eps, param.moving_average_fraction
        scale = param.scale_filler if param.HasField("scale_filler") else schema.FillerParameter(value=1)
        fillers, channels = {"scale": scale, "shift": param.bias_filler}, bottoms[0][axis_of(bottoms[0], 1)]
        for role, entry in zip(self.roles, entries, strict=False):
            if is_late or role not in fillers:
                entry.lr_mult = float(role in fillers)
        return [
            BlobSpec((1 if role == "number" else channels,), fillers.get(role), role in fillers) for role in self.roles
        ]

    def adapt_to(self, arrays: Sequence[np.ndarray | Tensor]) -> None:
        """Takes their order and shapes, so that `params` and a saved file have those too."""
        by_role = dict(zip(self.roles, self.blobs, strict=True))
        channels = by_role["scale"].numel()
        sizes = [math.prod(array.shape) for array in arrays]
        if sorted(sizes) != [1, *[channels] * 4]:
            return
        if channels > 1:
            self.roles = self.ORDERS[1 if sizes[4] == 1 else 0 if arrays[0].ndim == 4 else 2]
        self.blobs = [by_role[role] for role in self.roles]
        for blob, array in zip(self.blobs, arrays, strict=True):
            owner_of(blob).reshape_in_place(array.shape)

    @property
    def updates_blobs(self) -> bool:
        return self.training and not self.param.use_global_stats

    def starts_anew(self) -> Tensor:
        return ~self.blob("variance").any()
