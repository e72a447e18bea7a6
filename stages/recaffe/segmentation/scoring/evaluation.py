"""Running a model over a split: each image once, at its own size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F
from tqdm import tqdm

from recaffe.data.dataset import Labelled
from recaffe.data.parallel import ordered_map
from recaffe.layers.transfer import to_device
from recaffe.segmentation.prediction.segmenter import Segmenter, best_class
from recaffe.segmentation.scoring.confusion import Scores, confusion, mean_iu
from recaffe.segmentation.scoring.intervals import Overlaps
from recaffe.solver import parallel


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    loss: float
    """The mean cross-entropy of the labelled pixels, without class weights."""
    overlaps: Overlaps
    labelled_pixels: np.ndarray
    """In each image."""
    predictions: dict[int, np.ndarray]
    """Those that were asked for, by the image's index."""

    @property
    def image_ius(self) -> np.ndarray:
        """Each image's own mean IU; NaN for one without labelled pixels."""
        return mean_iu(self.overlaps.shared, self.overlaps.either)

    def summary(self) -> dict[str, float]:
        return {**self.scores.summary(), "loss": self.loss}


def evaluate(model: Segmenter, split: Labelled, keep: Sequence[int] = ()) -> Evaluation:
    """The ranks share out the images, and all get the whole result. `keep` names images of this rank's share."""
    classes = len(model.classes)
    counts, labelled = np.zeros((classes, classes), np.int64), np.zeros(len(split), np.int64)
    shared, either = np.zeros((2, len(split), classes), np.int32)
    entropy, predictions = np.zeros(1), {}
    share = range(parallel.rank(), len(split), parallel.ranks())
    shown = tqdm(share, f"Scoring {split.name}", leave=False, disable=parallel.rank() > 0 or None, unit="image")
    for index, (image, truth) in zip(shown, ordered_map(split.__getitem__, share), strict=True):
        prediction = np.empty_like(truth)
        for region, scores in model.scores(image):
            prediction[region] = best_class(scores).cpu().numpy()
            indices = np.minimum(truth[region], classes, dtype=np.int64)
            target = to_device(indices, scores.device)
            entropy += F.cross_entropy(scores[None], target[None], ignore_index=classes, reduction="sum").item()
        own = Scores(confusion(truth, prediction, classes))
        counts += own.counts
        shared[index], either[index], labelled[index] = own.counts.diagonal(), own.unions, own.counts.sum()
        if index in keep:
            predictions[index] = prediction

    for part in (counts, labelled, shared, either, entropy) if parallel.ranks() > 1 else ():
        total = torch.tensor(part, device=model.net.context.device)
        parallel.add_up([total])
        part[...] = total.cpu().numpy()
    loss = entropy.item() / max(int(counts.sum()), 1)
    return Evaluation(Scores(counts), loss, Overlaps(shared, either), labelled, predictions)
