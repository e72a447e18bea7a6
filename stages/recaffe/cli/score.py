"""`recaffe score`: a model's scores on labelled images, or a comparison of two models."""

import argparse
from functools import partial
from pathlib import Path

from recaffe import process
from recaffe.cli.inspect import add_dataset_arguments, choices_from
from recaffe.cli.predict import add_prediction_arguments
from recaffe.errors import ConfigError
from recaffe.segmentation.config import PredictionConfig


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("recaffe score", description="Score a trained model, or compare two.")
    add = parser.add_argument
    add("models", type=Path, nargs="+", metavar="MODEL_DIR", help="one or two folders, such as artifacts/train")
    add("--out", type=Path, required=True, metavar="DIR", help="gets the metrics, a table of images, and pictures")
    add("--split", metavar="NAME", help="score only the files' own train, val or test (default: all together)")
    add("--match", choices=["names", "values"], help="what ties the masks' classes to the model's")
    add(
        "--rename", nargs="+", default=[], metavar="OLD=NEW", help="a name or value in the masks, and the model's class"
    )
    add_prediction_arguments(parser)
    add_dataset_arguments(parser)
    options = parser.parse_intermixed_args(arguments)
    if options.images is None:
        raise ConfigError("--images is missing. Give the folder of images, or an export's root.")
    if options.models[2:]:
        raise ConfigError(f"There are {len(options.models)} models. Give one, or two to compare.")
    config = PredictionConfig(options.flip, options.scales, options.window)

    from recaffe.segmentation.prediction.segmenter import Segmenter
    from recaffe.segmentation.scoring.files import score_files
    from recaffe.segmentation.scoring.labelled import Request

    request = Request(
        options.images, options.masks, choices_from(options), options.split, options.match, options.rename
    )
    process.skip_last_collection()
    load = partial(Segmenter.load, config=config, device=options.device, precision=options.precision)
    score_files(options.models, request, options.out, load)
    print(f"The results are in {options.out}")
