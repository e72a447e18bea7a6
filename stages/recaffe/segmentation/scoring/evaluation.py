"""Running a model over a split: each image once, at its own size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F
from tqdm import tqdm

from recaffe.data.dataset import Split
from recaffe.data.parallel import ordered_map
from recaffe.layers.transfer import to_device
from recaffe.segmentation.prediction.segmenter import Segmenter, best_class
from recaffe.segmentation.scoring.confusion import Scores, confusion
from recaffe.solver import parallel


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    loss: float
    """The mean cross-entropy of the labelled pixels, without class weights."""
    image_ius: np.ndarray
    """Each image's own mean IU; NaN for one without labelled pixels."""
    predictions: dict[int, np.ndarray]
    """Those that were asked for, by the image's index."""

    def summary(self) -> dict[str, float]:
        return {**self.scores.summary(), "loss": self.loss}


def evaluate(model: Segmenter, split: Split, keep: Sequence[int] = ()) -> Evaluation:
    """The ranks share out the images, and all get the whole result. `keep` names images of this rank's share."""
    classes = len(model.classes)
    counts, image_ius, predictions = np.zeros((classes, classes), np.int64), np.zeros(len(split)), {}
    entropy = 0.0
    share = range(parallel.rank(), len(split), parallel.ranks())
    shown = tqdm(share, f"Scoring {split.folder.name}", leave=False, disable=parallel.rank() > 0 or None, unit="image")
    for index, (image, truth) in zip(shown, ordered_map(split.__getitem__, share), strict=True):
        prediction = np.empty_like(truth)
        for region, scores in model.scores(image):
            prediction[region] = best_class(scores).cpu().numpy()
            target = to_device(np.minimum(truth[region], classes, dtype=np.int64), scores.device)
            entropy += F.cross_entropy(scores[None], target[None], ignore_index=classes, reduction="sum").item()
        own_counts = confusion(truth, prediction, classes)
        counts += own_counts
        image_ius[index] = Scores(own_counts).mean_iu
        if index in keep:
            predictions[index] = prediction

    device = model.net.context.device
    totals = [torch.tensor(part, dtype=torch.float64, device=device) for part in (counts, image_ius, entropy)]
    parallel.add_up(totals)
    counts, image_ius = totals[0].long().cpu().numpy(), totals[1].cpu().numpy()
    return Evaluation(Scores(counts), totals[2].item() / max(int(counts.sum()), 1), image_ius, predictions)
