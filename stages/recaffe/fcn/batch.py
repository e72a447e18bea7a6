"""Predictions for many files: where each goes, and writing them."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from recaffe.data.images import ImageFile, find_images, read_image
from recaffe.data.overlays import overlay, write_label_png, write_picture
from recaffe.errors import DataError, OutputError, RecaffeError

if TYPE_CHECKING:
    from recaffe.fcn.prediction import Segmenter

OVERLAY_SUFFIX = ".overlay.jpg"
READ_AHEAD_PIXELS = 2**23
"""After an image that is larger, the next is not read until its turn, to bound the memory."""


def plan_outputs(inputs: Iterable[Path], out: Path, overlays: bool = False) -> dict[Path, Path]:
    """For each image, `out`/<its path below its input folder>.png. No output may land on an input, or on another."""
    outputs = {image: out / below.with_suffix(".png") for image, below in _images(inputs, out)}
    originals = {_identity(image): image for image in outputs}
    sources: dict[str, Path] = {}
    for image, output in outputs.items():
        for written in [output, output.with_suffix(OVERLAY_SUFFIX)][: 1 + overlays]:
            if written.exists() and _identity(written) in originals:
                raise OutputError(f"{written} is one of the images, and would be overwritten. Choose another --out.")
        # Some file systems ignore letter case.
        if (other := sources.setdefault(str(output).casefold(), image)) != image:
            raise OutputError(
                f"{other} and {image} would both go to {output}. Rename one, or give their common folder."
            )
    return outputs


def _images(inputs: Iterable[Path], out: Path) -> Iterator[tuple[Path, Path]]:
    """Each image with its path below its input. Earlier predictions inside an input folder are left out."""
    for given in inputs:
        if given.is_file():
            yield given, Path(given.name)
            continue
        found = find_images(given)
        if given.resolve() in out.resolve().parents:
            found = [image for image in found if not _is_earlier_prediction(image, out)]
        if not found:
            raise DataError(f"{given} holds no images. Give image files, or folders of them.")
        yield from ((image, image.relative_to(given)) for image in found)


def _is_earlier_prediction(path: Path, out: Path) -> bool:
    if not path.resolve().is_relative_to(out.resolve()):
        return False
    return path.name.endswith(OVERLAY_SUFFIX) or (path.suffix == ".png" and ImageFile.read(path).mode in ("P", "I;16"))


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def predict_files(model: "Segmenter", outputs: Mapping[Path, Path], overlays: bool = False) -> None:
    """A thread reads and writes beside the net. An unreadable image does not stop the rest: the error comes last."""
    paths, failures = list(outputs), []

    def write(output: Path, image: np.ndarray, labels: np.ndarray) -> None:
        write_label_png(output, labels, model.palette)
        if overlays:
            write_picture(output.with_suffix(OVERLAY_SUFFIX), overlay(image, labels, model.palette))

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
            writing = helper.submit(write, outputs[path], image, labels)
            if not ahead:
                writing.result()
            del image, labels
        if writing:
            writing.result()
    if failures:
        done = f"{len(failures)} of {len(paths)} images could not be read; the others are done."
        raise DataError("\n  ".join([done, *failures]))
