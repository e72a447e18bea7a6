"""Faster R-CNN's and R-FCN's layers, for inference. A box is a row of its image's index and its corners in pixels."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.errors import NetError, shape_text
from recaffe.layers.forks.suppression import best_first, survivors
from recaffe.layers.layer import Layer, Shape, Tops, map_shape
from recaffe.layers.registry import register

BOX = 5
ANCHORS = ((23, 12), (16, 16), (11, 22))
"""Widths and heights at scale 1."""
ANCHOR_CENTRE, LEAST_SIDE, OVERLAP = 7.5, 16, 0.7
COUNTS = {False: (6000, 300), True: (12000, 2000)}
"""By whether the phase is TRAIN: boxes before and after suppression."""


def _box_count(boxes: Shape) -> int:
    if math.prod(boxes[1:]) != BOX:
        raise NetError(f"has boxes of {shape_text(boxes)}. Give each row an image's index and four corners.")
    return boxes[0]


@register("ROIPooling", bottoms=2, tops=1)
class ROIPooling(Layer):
    """The maximum in each of a box's `pooled_h`×`pooled_w` bins, and 0 in an empty one."""

    selects = True

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        if not self.param.pooled_h * self.param.pooled_w:
            raise NetError("needs a pooled_h and a pooled_w.")
        return [(_box_count(bottoms[1]), map_shape(bottoms[0])[1], self.param.pooled_h, self.param.pooled_w)]

    def forward(self, x: Tensor, boxes: Tensor) -> Tensor:
        boxes, scale = boxes.detach().float().reshape(-1, BOX), self.param.spatial_scale
        bins = [self.param.pooled_h, self.param.pooled_w]
        if torch.compiler.is_exporting():
            settings, shape = {"pooled_shape": bins, "spatial_scale": scale}, [boxes.shape[0], x.shape[1], *bins]
            return torch.onnx.ops.symbolic("MaxRoiPool", [x, boxes], settings, dtype=x.dtype, shape=shape)
        if not ((boxes[:, 0] >= 0) & (boxes[:, 0] < len(x))).all():
            raise NetError(f"has a box of an image that its batch of {len(x)} lacks. Number the images from 0.")
        from torchvision.ops import roi_pool

        return roi_pool(x.float(), boxes, bins, scale)


@register("PSROIPooling", bottoms=2, tops=1)
class PSROIPooling(Layer):
    """The mean in each of a box's `group_size`² bins. Each bin reads channels of its own."""

    selects = True

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        outputs, bins = self.param.output_dim, self.param.group_size
        if map_shape(bottoms[0])[1] != outputs * bins**2 or min(outputs, bins) < 1:
            raise NetError(f"has {bottoms[0][1]} channels. Make output_dim times the square of group_size that many.")
        return [(_box_count(bottoms[1]), outputs, bins, bins)]

    def forward(self, x: Tensor, boxes: Tensor) -> Tensor:
        bins, boxes = self.param.group_size, boxes.detach().float().reshape(-1, BOX)
        sums = F.pad(x.double().cumsum(2).cumsum(3), (1, 0, 1, 0))
        top, bottom = (edge[:, None, :, None] for edge in self._edges(boxes[:, 2], boxes[:, 4], x.shape[2]))
        left, right = (edge[:, None, None, :] for edge in self._edges(boxes[:, 1], boxes[:, 3], x.shape[3]))
        planes = boxes[:, :1, None, None].long() * x.shape[1] + torch.arange(x.shape[1], device=x.device).view(
            -1, bins, bins
        )

        def up_to(row: Tensor, column: Tensor) -> Tensor:
            return sums.flatten()[(planes * sums.shape[2] + row) * sums.shape[3] + column]

        total = up_to(bottom, right) - up_to(top, right) - up_to(bottom, left) + up_to(top, left)
        return (total / ((bottom - top) * (right - left)).clamp(min=1)).float()

    def _edges(self, first: Tensor, last: Tensor, length: int) -> tuple[Tensor, Tensor]:
        """Along one axis, where each bin of each box starts and ends."""
        bins, scale = self.param.group_size, self.param.spatial_scale
        start, end = ((x.sign() * (x.abs() + 0.5).floor() + more) * scale for x, more in ((first, 0), (last, 1)))
        edges = (
            torch.arange(bins + 1, device=first.device) * ((end - start).clamp(min=0.1) / bins)[:, None]
            + start[:, None]
        )
        return edges[:, :-1].floor().long().clamp(0, length), edges[:, 1:].ceil().long().clamp(0, length)


@register("RegionProposal", bottoms=3, tops=range(1, 3))
class RegionProposal(Layer):
    """`rpn.proposal_layer`: from the scores and offsets of each cell's anchors to the best boxes, and their scores."""

    selects = True

    def setup(self, *bottoms: Shape) -> None:
        scales = self.param.scale or (8, 16, 32)
        self.anchors = [(width * scale, height * scale) for width, height in ANCHORS for scale in scales]

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        scores, offsets, facts = bottoms
        size, count = map_shape(scores)[2:], len(self.anchors)
        if (scores, offsets) != ((1, 2 * count, *size), (1, 4 * count, *size)) or math.prod(facts) != 3:
            raise NetError(
                f"has bottoms of {', '.join(map(shape_text, bottoms))}. For one image and {count} anchors, give it "
                f"{2 * count} channels of scores, {4 * count} of offsets, and the height, width and scale."
            )
        return [(1, BOX), (1, 1)]

    @torch.no_grad()
    def forward(self, scores: Tensor, offsets: Tensor, facts: Tensor) -> Tops:
        count, (before, after), facts = len(self.anchors), COUNTS[self.training], facts.float().flatten()
        rows, columns = (torch.arange(side, device=scores.device) * self.param.feat_stride for side in scores.shape[2:])
        cells = torch.stack(torch.broadcast_tensors(columns, rows[:, None]), -1).reshape(-1, 1, 2)
        sizes, steps = facts.new_tensor(self.anchors), offsets[0].float().permute(1, 2, 0).reshape(-1, count, 4)
        centres, halves = cells + (ANCHOR_CENTRE + 0.5) + steps[..., :2] * sizes, steps[..., 2:].exp() * sizes / 2
        limits = facts[:2].flip(0).repeat(2) - 1
        boxes = torch.cat([centres - halves, centres + halves], -1).reshape(-1, 4).minimum(limits).clamp(min=0)

        is_small = (boxes[:, 2:] - boxes[:, :2] + 1).amin(1) < LEAST_SIDE * facts[2]
        objects = scores[0, count:].float().permute(1, 2, 0).flatten()
        best, places = best_first(objects.masked_fill(is_small, -math.inf), before)
        boxes = boxes.index_select(0, places)
        whole_pixels = boxes + boxes.new_tensor([0, 0, 1, 1])
        kept = survivors(whole_pixels[None], best[None], torch.finfo().min, OVERLAP)[0]
        chosen = (kept & (kept.long().cumsum(0) <= after)).nonzero()[:, 0]
        tops = F.pad(boxes, (1, 0)).index_select(0, chosen), best[:, None].index_select(0, chosen)
        return tops[: len(self.spec.top)]
