"""Pictures of a model's results, as RGB arrays."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from recaffe.data.dataset import Labelled
from recaffe.data.lettering import LINE_HEIGHT, Lettering
from recaffe.data.overlays import colourise, overlay, thumbnail, to_rgb
from recaffe.data.sheets import contact_sheet
from recaffe.segmentation.model_folder import ModelCard
from recaffe.segmentation.scoring.confusion import Scores

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CLASSES_DRAWN = 40

_DPI = 100
_WIDEST_CLASS_NAME = 240
_TICK_ROOM = 8


def spread(indices: Sequence[int], count: int) -> list[int]:
    """So many of the indices, from first to last."""
    return [indices[place] for place in np.unique(np.linspace(0, len(indices) - 1, count).round().astype(int))]


def prediction_sheet(
    split: Labelled,
    predictions: Mapping[int, np.ndarray],
    image_ius: np.ndarray,
    card: ModelCard,
    overlays: bool = False,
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
    """The confusion matrix, with each class's IU and Dice beside its row.

    Users' text is pasted on afterwards: a figure finds fonts only in matplotlib's cached list, and reads $ as maths.
    """
    drawn = commonest(scores)
    names = [classes[index] for index in drawn]
    lettering = Lettering([title, *names])
    texts = lettering.fitted(names, _WIDEST_CLASS_NAME)
    labels = [lettering.numbered(index, texts[classes[index]]) for index in drawn]
    chart, matrix = _unnamed_chart(scores, drawn, max(label.width for label in labels))
    _paste_tick_labels(chart, matrix, labels)

    title += f" (the {len(drawn)} commonest of {len(classes)} classes)" if len(drawn) < len(classes) else ""
    heading = lettering.mask(lettering.fitted([title], chart.width)[title])
    band = Image.new("RGB", (chart.width, LINE_HEIGHT + _TICK_ROOM), "white")
    band.paste("black", ((chart.width - heading.width) // 2, _TICK_ROOM), heading)
    return np.vstack([np.asarray(band), np.asarray(chart)])


def _unnamed_chart(scores: Scores, drawn: np.ndarray, label_width: int) -> tuple[Image.Image, "Axes"]:
    """The chart and its matrix's axes, with room for labels of so many pixels."""
    from matplotlib import style
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    left, below = np.array([label_width, (label_width + LINE_HEIGHT) / 2**0.5]) / _DPI
    side = 2.5 + 0.3 * len(drawn)
    with style.context("default"):  # Black labels need a light ground, whatever the user's matplotlibrc says.
        figure = Figure(figsize=(left + side + 3.5, below + side), dpi=_DPI, layout="constrained")
        matrix, bars = figure.subplots(1, 2, sharey=True, width_ratios=[side, 3])
        _plot_shares(matrix, row_shares(scores)[np.ix_(drawn, drawn)])
        matrix.set_xlabel("Prediction", labelpad=72 * below + _TICK_ROOM)
        matrix.set_ylabel("Truth", labelpad=72 * left + _TICK_ROOM)
        _plot_scores(bars, scores, drawn)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"), matrix


def _plot_shares(matrix: "Axes", shares: np.ndarray) -> None:
    matrix.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    matrix.set_title("Per cent of each class's pixels", size=9)
    matrix.set(xticks=range(len(shares)), yticks=range(len(shares)))
    matrix.tick_params(labelbottom=False, labelleft=False)
    for row, column in np.argwhere(shares >= 0.005).tolist():
        share = shares[row, column]
        matrix.text(
            column, row, f"{100 * share:.0f}", ha="center", va="center", color="white" if share > 0.5 else "black"
        )


def _plot_scores(bars: "Axes", scores: Scores, drawn: np.ndarray) -> None:
    places = np.arange(len(drawn))
    for name, values, shift in ("IU", scores.iu, -0.2), ("Dice", scores.dice, 0.2):
        bars.bar_label(bars.barh(places + shift, values[drawn], 0.4, label=name), fmt="%.2f", padding=2, size=8)
    bars.set(xlim=(0, 1.15), xticks=[0, 0.5, 1])
    bars.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)


def _paste_tick_labels(chart: Image.Image, matrix: "Axes", labels: Sequence[Image.Image]) -> None:
    left, bottom = round(matrix.bbox.x0) - _TICK_ROOM, chart.height - round(matrix.bbox.y0)
    for place, label in enumerate(labels):
        x, y = map(round, matrix.transData.transform((place, place)))
        chart.paste("black", (left - label.width, chart.height - y - LINE_HEIGHT // 2), label)
        slanted = label.rotate(45, Image.Resampling.BICUBIC, expand=True)
        chart.paste("black", (x + _TICK_ROOM - slanted.width, bottom + _TICK_ROOM // 2), slanted)
