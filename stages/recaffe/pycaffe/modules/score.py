"""FCN's `score`, on pycaffe's nets. The ids give only the number of images and the names of the saved predictions."""

from collections.abc import Sequence
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path

import numpy as np
from PIL import Image

from recaffe.errors import DataError, OutputError
from recaffe.formats.files import PathLike, output_folder
from recaffe.pycaffe.net import Net
from recaffe.pycaffe.solvers import Solver
from recaffe.segmentation.scoring.confusion import Scores, confusion


def fast_hist(a: np.ndarray, b: np.ndarray, n: int) -> np.ndarray:
    """H[truth, prediction], over the pixels whose truth `a` is one of the n classes."""
    return confusion(np.ravel(a), np.ravel(b), n)


def compute_hist(
    net: Net, save_dir: PathLike | None, dataset: Sequence[str], layer: str = "score", gt: str = "label"
) -> tuple[np.ndarray, float]:
    """The confusion matrix and the mean loss."""
    ids = [str(name) for name in np.atleast_1d(dataset)]
    if not ids:
        raise DataError("The list of images to score is empty. Give the ids of the test net's split.")
    if save_dir:
        _check_output(Path(save_dir), ids)
    matrix, loss = np.zeros(()), 0.0
    with output_folder(save_dir) if save_dir else nullcontext() as folder:
        for name in ids:
            blobs = net.forward(blobs=[layer, gt, "loss"])
            scores, truth = blobs[layer][0], blobs[gt][0]
            prediction = scores.argmax(0)
            if truth.size != prediction.size:
                raise DataError(
                    f'For {name}, "{gt}" is {truth.shape} and "{layer}" is {scores.shape}. Crop the scores.'
                )
            matrix = matrix + fast_hist(truth, prediction, len(scores))
            loss += float(blobs["loss"].flat[0])
            if folder:
                _save(folder / f"{name}.png", prediction, len(scores))
    return np.array(matrix, np.float64), loss / len(ids)


def do_seg_tests(
    net: Net, iter: int, save_format: str | None, dataset: Sequence[str], layer: str = "score", gt: str = "label"
) -> np.ndarray:
    """Prints the loss and the four scores. In `save_format`, `{}` stands for the iteration."""
    matrix, loss = compute_hist(net, str(save_format).format(iter) if save_format else None, dataset, layer, gt)
    scores = Scores(matrix)
    results = {
        "loss": loss,
        "overall accuracy": scores.pixel_accuracy,
        "mean accuracy": scores.mean_accuracy,
        "mean IU": scores.mean_iu,
        "fwavacc": scores.fw_iu,
    }
    for name, value in results.items():
        print(">>>", datetime.now(), "Iteration", iter, name, value, flush=True)
    return matrix


def seg_tests(
    solver: Solver, save_format: str | None, dataset: Sequence[str], layer: str = "score", gt: str = "label"
) -> None:
    print(">>>", datetime.now(), "Begin seg tests")
    if not solver.test_nets:
        raise DataError("The solver has no test net to score. Give it test_net, test_iter and test_interval.")
    solver.test_nets[0].share_with(solver.net)
    do_seg_tests(solver.test_nets[0], solver.iter, save_format, dataset, layer, gt)


def _check_output(folder: Path, ids: list[str]) -> None:
    if folder.exists():
        raise OutputError(f"{folder} exists already. Remove it, or save the predictions elsewhere.")
    for name in ids:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise DataError(f'The id "{name}" would be saved outside {folder}. Use plain names.')


def _save(path: Path, prediction: np.ndarray, classes: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(prediction.astype(np.uint8 if classes <= 256 else np.uint16)).save(path)
