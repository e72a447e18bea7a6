"""Predictions for many files: where each goes, and writing them."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from recaffe.data.images import find_images, read_image
from recaffe.data.overlays import made_by_recaffe, overlay, write_label_png, write_picture
from recaffe.errors import DataError, OutputError, RecaffeError

if TYPE_CHECKING:
    from recaffe.segmentation.prediction.segmenter import Segmenter

OVERLAY_SUFFIX = ".overlay.jpg"
READ_AHEAD_PIXELS = 2**23
"""For an image that is larger, nothing is read or written beside the net, to bound the memory."""


def plan_outputs(inputs: Iterable[Path], out: Path, overlays: bool = False) -> dict[Path, Path]:
    """For each image, `out`/<its path below its input folder>.png. Only earlier predictions may be replaced."""
    outputs = {image: out / below.with_suffix(".png") for image, below in _images(inputs, out)}
    originals = {image.resolve() for image in outputs}
    sources: dict[str, Path] = {}
    for image, output in outputs.items():
        for written in [output, output.with_suffix(OVERLAY_SUFFIX)] if overlays else [output]:
            if written.exists() and (written.resolve() in originals or not made_by_recaffe(written)):
                raise OutputError(
                    f"{written} is no earlier prediction, and would be overwritten. Choose another --out."
                )
        other = sources.setdefault(str(output).casefold(), image)  # Some file systems ignore letter case.
        if other != image:
            raise OutputError(
                f"{other} and {image} would both go to {output}. Rename one, or give their common folder."
            )
    return outputs


def _images(inputs: Iterable[Path], out: Path) -> Iterator[tuple[Path, Path]]:
    """Each image with its path below its input. Earlier predictions inside an input folder are left out."""
    out = out.resolve()
    for given in inputs:
        if given.is_file():
            yield given, Path(given.name)
            continue
        found = [path for path in find_images(given) if not (out in path.resolve().parents and made_by_recaffe(path))]
        if not found:
            raise DataError(f"{given} holds no images. Give image files, or folders of them.")
        yield from ((image, image.relative_to(given)) for image in found)


def predict_files(model: "Segmenter", outputs: Mapping[Path, Path], overlays: bool = False) -> None:
    """A thread reads and writes beside the net. An unreadable image does not stop the rest: the error comes last."""
    paths, failures = list(outputs), []

    def write(output: Path, image: np.ndarray, labels: np.ndarray) -> None:
        beside = output.with_suffix(OVERLAY_SUFFIX)
        if beside not in outputs and made_by_recaffe(beside):  # It shows the prediction that is being replaced.
            beside.unlink()
        write_label_png(output, labels, model.palette)
        if overlays:
            write_picture(beside, overlay(image, labels, model.palette))

    with ThreadPoolExecutor(1) as helper:
        reading, writing = None, None
        for index, path in enumerate(tqdm(paths, "Predicting", unit="image", disable=None)):
            try:
                image = reading.result() if reading else read_image(path)
            except RecaffeError as error:
                failures.append(str(error))
                reading = None
                continue
            ahead = index + 1 < len(paths) and image[..., 0].size <= READ_AHEAD_PIXELS
            reading = helper.submit(read_image, paths[index + 1]) if ahead else None
            labels = model.predict(image)
            if writing:
                writing.result()
            if ahead:
                writing = helper.submit(write, outputs[path], image, labels)
            else:  # This thread can use the memory that the net has freed; another would ask for more.
                write(outputs[path], image, labels)
            del image, labels
        if writing:
            writing.result()
    if failures:
        done = f"{len(failures)} of {len(paths)} images could not be read; the others are done."
        raise DataError("\n  ".join([done, *failures]))
