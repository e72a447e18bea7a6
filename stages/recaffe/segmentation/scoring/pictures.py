"""Pictures of a model's results, as RGB arrays."""

from collections.abc import Mapping, Sequence

import numpy as np

from recaffe.data.dataset import Split
from recaffe.data.overlays import colourise, contact_sheet, overlay, thumbnail, to_rgb
from recaffe.segmentation.model_folder import ModelCard
from recaffe.segmentation.scoring.confusion import Scores

MOST_CLASSES_DRAWN = 40


def spread(indices: Sequence[int], count: int) -> list[int]:
    """So many of the indices, from first to last."""
    return [indices[place] for place in np.unique(np.linspace(0, len(indices) - 1, count).round().astype(int))]


def prediction_sheet(
    split: Split, predictions: Mapping[int, np.ndarray], image_ius: np.ndarray, card: ModelCard, overlays: bool = False
) -> np.ndarray:
    """A row of image, truth and prediction for each of the predictions."""
    rows = []
    for index, prediction in predictions.items():
        image, truth = split[index]
        pictures = [to_rgb(image)]
        for labels in truth, prediction:
            pictures.append(overlay(image, labels, card.palette) if overlays else colourise(labels, card.palette))
        captions = split.names[index], "truth", f"prediction, mean IU {image_ius[index]:.3f}"
        rows.append([(caption, thumbnail(picture, 320)) for caption, picture in zip(captions, pictures, strict=True)])
    return contact_sheet(rows, card.classes, card.palette, side=320)


def commonest(scores: Scores) -> np.ndarray:
    """The indices of as many classes as a chart has room for, in their own order."""
    return np.sort(np.argsort(-scores.counts.sum(1), kind="stable")[:MOST_CLASSES_DRAWN])


def row_shares(scores: Scores) -> np.ndarray:
    return scores.counts / np.maximum(scores.counts.sum(1, keepdims=True), 1)


def class_chart(scores: Scores, classes: Sequence[str], title: str) -> np.ndarray:
    """The confusion matrix, with each class's IU and Dice beside its row."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    drawn = commonest(scores)
    names, places = [classes[index][:32] for index in drawn], np.arange(len(drawn))
    shares = row_shares(scores)[np.ix_(drawn, drawn)]
    side = 3.5 + 0.3 * len(drawn)
    figure = Figure(figsize=(side + 3.5, side), layout="constrained")
    matrix, bars = figure.subplots(1, 2, sharey=True, width_ratios=[side - 1, 3])
    left_out = f" (the {len(drawn)} commonest of {len(classes)} classes)" if len(drawn) < len(classes) else ""
    figure.suptitle(title + left_out)

    matrix.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    matrix.set(xlabel="Prediction", ylabel="Truth", title="Per cent of each class's pixels")
    matrix.set_xticks(places, names, rotation=45, ha="right", parse_math=False)
    matrix.set_yticks(places, names, parse_math=False)
    for row, column in np.argwhere(shares >= 0.005):
        share = shares[row, column]
        matrix.text(
            column, row, f"{100 * share:.0f}", ha="center", va="center", color="white" if share > 0.5 else "black"
        )

    for name, values, shift in ("IU", scores.iu, -0.2), ("Dice", scores.dice, 0.2):
        bars.bar_label(bars.barh(places + shift, values[drawn], 0.4, label=name), fmt="%.2f", padding=2, size=8)
    bars.set(xlim=(0, 1.15), xticks=[0, 0.5, 1])
    bars.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)

    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[:, :, :3]
