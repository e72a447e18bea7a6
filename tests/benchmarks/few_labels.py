"""`python -m tests.benchmarks.few_labels MINUTES SET… [--model NAME]`: what `init` and `dvc repro` reach in a time.

CamVid's sets read CAMVID, and `aerial` and `isbi` read RECAFFE_CORPUS.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from tests.benchmarks import cracks
from tests.benchmarks.peers import RECAFFE, run

CAMVID_VOID = 11


def camvid(folder, count=367, enlarged=1):
    """With so many of its training images, evenly spaced."""
    root = Path(os.environ["CAMVID"])
    for split in "train", "val", "test":
        images = sorted((root / split).iterdir())
        if split == "train":
            images = [images[index] for index in np.linspace(0, len(images) - 1, count).round().astype(int)]
        for image in images:
            mask = root / f"{split}annot/{image.stem}.png"
            for kind, file, method in ("images", image, cv2.INTER_CUBIC), ("masks", mask, cv2.INTER_NEAREST):
                (out := folder / kind / split).mkdir(parents=True, exist_ok=True)
                if enlarged == 1:
                    shutil.copy(file, out)
                else:
                    pixels = cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
                    cv2.imwrite(str(out / file.name), cv2.resize(pixels, None, None, enlarged, enlarged, method))
    return ["--images", folder / "images", "--masks", folder / "masks", "--ignore", CAMVID_VOID]


def from_corpus(images, masks, *flags):
    root = Path(os.environ["RECAFFE_CORPUS"], "datasets").resolve()
    return ["--images", root / images, "--masks", root / masks, *flags]


def generated_cracks(folder):
    cracks.write(folder)
    return ["--images", folder / "images", "--masks", folder / "masks"]


SETS = {
    "camvid": camvid,
    "camvid-16": lambda folder: camvid(folder, 16),
    "camvid-16-enlarged": lambda folder: camvid(folder, 16, enlarged=4),
    "aerial": lambda _: from_corpus("dubai-aerial/Tile 2/images", "dubai-aerial/Tile 2/masks", "--group", "none"),
    "isbi": lambda _: from_corpus("isbi-membrane/image", "isbi-membrane/label"),
    "cracks": generated_cracks,
}
"""Each makes its files in a folder, and returns the flags for them."""


def trained(flags, folder):
    """The train stage's seconds, from its start-up to its last file; its iterations; and each split's scores."""
    run([*RECAFFE, "init", "work", *flags], folder)
    work = folder / "work"
    run([Path(sys.executable).with_name("dvc"), "repro", "surgery"], work)
    seconds = run([sys.executable, "stages/train.py", "tracked=true"], work).seconds
    run([sys.executable, "stages/score.py", "tracked=true"], work)
    scorings, metrics = (
        json.loads((work / "artifacts" / name).read_text()) for name in ("train/val.json", "score/metrics.json")
    )
    return seconds, scorings[-1]["iteration"], {split: scores["mean_iu"] for split, scores in metrics.items()}


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks.few_labels", description=__doc__)
    parser.add_argument("minutes")
    parser.add_argument("sets", nargs="+", choices=SETS)
    parser.add_argument("--model")
    options = parser.parse_args()
    for name in options.sets:
        with tempfile.TemporaryDirectory() as temporary:
            flags = [*SETS[name](Path(temporary, "data")), "--minutes", options.minutes]
            seconds, steps, scores = trained(flags + ["--model", options.model] * bool(options.model), Path(temporary))
        shown = ", ".join(f"{split} {score:.3f}" for split, score in scores.items())
        print(f"{name}: {shown}, after {seconds / 60:.1f} min ({steps} steps)", flush=True)


if __name__ == "__main__":
    main()
