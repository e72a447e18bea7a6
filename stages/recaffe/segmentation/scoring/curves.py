"""A training's curves as a picture. DVC's own charts need scripts from the internet."""

from typing import TYPE_CHECKING

import numpy as np

from recaffe.segmentation.history import History, Rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TRAIN_COLOUR, _VAL_COLOUR = "tab:blue", "tab:orange"
_MOST_DOTS = 40
_WIDEST_LINEAR_RANGE = 10
"""A loss that falls by more than this factor would leave the later iterations flat."""


def curves_picture(history: History) -> np.ndarray:
    """H×W×3 RGB: the losses beside the mean IU on val, each with a line at the kept iteration."""
    from matplotlib import style, ticker
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    with style.context("default"):
        figure = Figure(figsize=(10, 3.8), dpi=100, layout="constrained")
        loss, score = figure.subplots(1, 2, sharex=True)
        losses = _plot(loss, history.curves, "smoothed_loss", "train, smoothed", _TRAIN_COLOUR)
        losses += _plot(loss, history.val, "loss", "val", _VAL_COLOUR)
        if losses and 0 < _WIDEST_LINEAR_RANGE * min(losses) < max(losses):
            loss.set_yscale("log")
            loss.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
            loss.yaxis.set_major_formatter("{x:g}")
            loss.yaxis.set_minor_formatter(ticker.NullFormatter())
        _plot(score, history.val, "mean_iu", "val", _VAL_COLOUR)
        for axes, title in (loss, "Loss"), (score, "Mean IU"):
            if history.kept:
                axes.axvline(history.kept, color="grey", linestyle="--", label=f"kept: iteration {history.kept:,}")
            axes.set(title=title, xlabel="Iteration", xlim=(0, None))
            axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
            axes.grid(alpha=0.3)
            if axes.lines:
                axes.legend(loc="best")
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def _plot(axes: "Axes", rows: Rows, key: str, label: str, colour: str) -> list[float]:
    """Returns the values that it has drawn."""
    rows = [row for row in rows if row.get(key) is not None and np.isfinite(row[key])]
    values = [row[key] for row in rows]
    if rows:
        dots = "o" if len(rows) <= _MOST_DOTS else ""
        axes.plot([row["iteration"] for row in rows], values, color=colour, marker=dots, markersize=4, label=label)
    return values
