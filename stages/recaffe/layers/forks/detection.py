"""SSD's layers, for inference. They pass no gradient."""

import math

import torch
from torch import Tensor

from recaffe.errors import NetError, shape_text
from recaffe.formats import schema
from recaffe.layers.forks.suppression import best_first, survivors
from recaffe.layers.layer import Layer, Shape, map_shape
from recaffe.layers.registry import register

ROW = 7
"""Values of a detection: the image, the class, the score, and the corners."""


@register("PriorBox", bottoms=2, tops=1)
class PriorBox(Layer):
    """For each cell of a map, boxes as shares of the image. The top is 1×2×4P: their corners, then their variances."""

    value_bottoms = slice(0)

    def setup(self, *bottoms: Shape) -> None:
        variances = list(self.param.variance) or [0.1]
        self.sizes = self.cell_boxes()
        if len(variances) not in (1, 4) or not self.sizes:
            raise NetError("needs one or four values of variance, and the size of a box.")
        self.variances = variances * (4 // len(variances))

    def cell_boxes(self) -> list[tuple[float, float]]:
        """Widths and heights in pixels."""
        param, ratios = self.param, [1.0]
        if len(param.max_size) not in (0, len(param.min_size)) or min([1, *param.aspect_ratio, *param.min_size]) <= 0:
            raise NetError("needs positive sizes and ratios, and a max_size for each min_size or for none.")
        for ratio in param.aspect_ratio:
            if all(abs(ratio - known) >= 1e-6 for known in ratios):
                ratios += [ratio, 1 / ratio] if param.flip else [ratio]
        boxes = []
        for index, least in enumerate(map(int, param.min_size)):
            sides = [least, *(math.sqrt(least * int(most)) for most in param.max_size[index : index + 1])]
            boxes += [(side, side) for side in sides]
            boxes += [(least * math.sqrt(ratio), least / math.sqrt(ratio)) for ratio in ratios[1:]]
        return boxes

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        features, _ = map(map_shape, bottoms)
        return [(1, 2, 4 * len(self.sizes) * features[2] * features[3])]

    def forward(self, features: Tensor, image: Tensor) -> Tensor:
        param, device = self.param, features.device
        halves, ends = torch.tensor(self.sizes, device=device) / 2, []
        given = (param.img_w, param.step_w, 3), (param.img_h, param.step_h, 2)
        for half, (side, step, axis) in zip(halves.T, given, strict=True):
            pixels = torch.full((), side or param.img_size or image.shape[axis], dtype=torch.float32, device=device)
            cells = torch.arange(features.shape[axis], device=device) + param.offset
            centres = cells * (step or param.step or pixels / features.shape[axis])
            ends.append([(centres[:, None] + sign * half) / pixels for sign in (-1, 1)])
        (left, right), (top, bottom) = ends
        corners = torch.stack(torch.broadcast_tensors(left, top[:, None], right, bottom[:, None]), -1).reshape(-1, 4)
        variances = corners.new_tensor(self.variances).expand_as(corners)
        return torch.stack([corners.clamp(0, 1) if param.clip else corners, variances]).reshape(1, 2, -1)


@register("PriorBoxClustered", bottoms=2, tops=1, options="prior_box_param")
class PriorBoxClustered(PriorBox):
    """With each box's `width` and `height` written out."""

    def cell_boxes(self) -> list[tuple[float, float]]:
        if len(self.param.width) != len(self.param.height):
            raise NetError("needs a height for each width.")
        return list(zip(self.param.width, self.param.height, strict=True))


@register("DetectionOutput", bottoms=3, tops=1)
class DetectionOutput(Layer):
    """From offsets, scores and priors to 1×1×R×7 detections, by image, then class, then falling score.

    R changes with each pass. If there is none at all, each image gets a row of its index and −1s.
    """

    selects = True

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        offsets, scores, priors = bottoms
        count, classes = math.prod(priors[2:]) // 4, self.param.num_classes
        needed = [4 * count * (1 if self.param.share_location else classes), count * classes]
        if not classes or [math.prod(offsets[1:]), math.prod(scores[1:])] != needed or offsets[0] != scores[0]:
            raise NetError(
                f"has {count} priors and {classes} classes, and so needs {needed[0]} offsets and {needed[1]} scores "
                f"an image, not {shape_text(offsets)} and {shape_text(scores)}. Check num_classes and the PriorBoxes."
            )
        return [(1, 1, 1, ROW)]

    @torch.no_grad()
    def forward(self, offsets: Tensor, scores: Tensor, priors: Tensor) -> Tensor:
        param, images = self.param, offsets.shape[0]
        labels = [label for label in range(param.num_classes) if label != param.background_label_id]
        classes = torch.tensor(labels, device=scores.device)
        by_class = scores.float().reshape(images, -1, param.num_classes).index_select(2, classes).transpose(1, 2)
        best, places = best_first(by_class, param.nms_param.top_k)

        boxes = self._decoded(offsets.float(), priors[0].reshape(2, -1, 1, 4)).transpose(1, 2)
        boxes = boxes.expand(-1, len(labels), -1, -1) if param.share_location else boxes.index_select(1, classes)
        boxes = boxes.gather(2, places[..., None].expand(-1, -1, -1, 4))
        least = param.confidence_threshold if param.HasField("confidence_threshold") else torch.finfo().min
        nms = param.nms_param
        kept = survivors(boxes.flatten(0, 1), best.flatten(0, 1), least, nms.nms_threshold, nms.eta).reshape(images, -1)
        if param.keep_top_k >= 0:
            _, highest = best_first(best.flatten(1).masked_fill(~kept, -math.inf), param.keep_top_k)
            kept = kept & (torch.zeros_like(kept, dtype=torch.float32).scatter(1, highest, 1.0) > 0)

        numbers = torch.arange(images, dtype=torch.float32, device=scores.device)
        columns = torch.broadcast_tensors(numbers[:, None, None], classes[:, None].float(), best)
        rows = torch.cat([torch.stack(columns, -1), boxes], -1).reshape(-1, ROW)
        blanks = torch.cat([numbers[:, None], numbers.new_full((images, ROW - 1), -1)], 1)
        wanted = torch.cat([kept.flatten(), (kept.sum() == 0).expand(images)])
        return torch.cat([rows, blanks]).index_select(0, wanted.nonzero()[:, 0])[None, None]

    def _decoded(self, offsets: Tensor, priors: Tensor) -> Tensor:
        """N×P×(1 or classes)×4 corners."""
        param, (corners, variances) = self.param, priors
        steps = offsets.reshape(offsets.shape[0], corners.shape[0], -1, 4)
        steps = steps if param.variance_encoded_in_target else steps * variances
        size = corners[..., 2:] - corners[..., :2]
        if param.code_type == schema.PriorBoxParameter.CORNER:
            return corners + steps
        if param.code_type == schema.PriorBoxParameter.CORNER_SIZE:
            return corners + steps * torch.cat([size, size], -1)
        centres = (corners[..., :2] + corners[..., 2:]) / 2 + steps[..., :2] * size
        halves = steps[..., 2:].exp() * size / 2
        return torch.cat([centres - halves, centres + halves], -1)
