"""Non-maximum suppression. It is the one part of a detector that ONNX cannot get from our formulas."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recaffe.errors import NetError
from recaffe.layers.internals import own_operator


def best_first(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The highest `count` along the last axis, or all for −1, and their places. Ties go to the earlier place."""
    count = scores.shape[-1] if count < 0 else torch.sym_min(count, scores.shape[-1])  # type: ignore[assignment]
    if torch.compiler.is_exporting():
        return scores.topk(count)  # ONNX promises that order of ties, and torch does not.
    values, places = scores.sort(descending=True, stable=True)
    return values[..., :count], places[..., :count]


def survivors(boxes: Tensor, scores: Tensor, least: float, overlap: float, eta: float = 1) -> Tensor:
    """For sets×T×4 corners and their falling sets×T scores: which are above `least`, and overlap no better survivor.

    With `eta` below 1, each survivor multiplies the allowed IoU by it, while that is above 0.5.
    """
    if torch.compiler.is_exporting():
        if eta != 1:
            raise NetError("has an eta in its nms_param, which ONNX lacks. Remove it.")
        return _operation()(boxes, scores, least, overlap)
    return _suppressed(boxes, scores, least, overlap, eta)


def _suppressed(boxes: Tensor, scores: Tensor, least: float, overlap: float, eta: float = 1) -> Tensor:
    import cv2

    corners, kept = boxes.cpu().double().numpy(), (scores > least).cpu().numpy()
    rectangles = np.concatenate([corners[..., :2], corners[..., 2:] - corners[..., :2]], -1)
    contested = kept & (rectangles[..., 2:] > 0).all(-1)  # An inverted box overlaps nothing.
    for index in np.flatnonzero(contested.sum(1) > 1):
        places = np.flatnonzero(contested[index])
        ranks = np.arange(len(places), 0, -1, dtype=np.float32)
        kept[index, places] = False
        chosen = cv2.dnn.NMSBoxes(rectangles[index, places], ranks, 0, overlap, eta)  # type: ignore[arg-type]
        kept[index, places[chosen]] = True
    return torch.from_numpy(kept).to(scores.device)


@cache
def _operation() -> Any:
    @torch.library.custom_op("recaffe::survivors", mutates_args=())
    def operation(boxes: Tensor, scores: Tensor, least: float, overlap: float) -> Tensor:
        return _suppressed(boxes, scores, least, overlap)

    operation.register_fake(lambda boxes, scores, *_: torch.empty_like(scores, dtype=torch.bool))
    return operation


def onnx_translations() -> dict[Any, Any]:
    """For `torch.onnx.export`."""
    op = import_module("onnxscript").opset18

    def in_onnx(boxes, scores, least: float, overlap: float):  # type: ignore[no-untyped-def]
        count = op.Shape(scores, start=1)
        limits = op.Constant(value_floats=[overlap]), op.Constant(value_floats=[least])
        chosen = op.NonMaxSuppression(boxes, op.Unsqueeze(scores, op.Constant(value_ints=[1])), count, *limits)
        places = op.Gather(chosen, op.Constant(value_ints=[0, 2]), axis=1)
        marks = op.Expand(op.Constant(value_float=1.0), op.Shape(places, end=1))
        marked = op.ScatterND(op.ConstantOfShape(op.Shape(scores)), places, marks)
        return op.Greater(marked, op.Constant(value_float=0.0))

    _operation()
    return {own_operator("survivors"): in_onnx}
