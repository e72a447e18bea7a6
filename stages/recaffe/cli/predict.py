"""`recaffe predict`: a picture of labels for each image, and a table of them all."""

import argparse
from pathlib import Path

from recaffe import process
from recaffe.errors import listed
from recaffe.segmentation.config import PREDICTION_PRECISIONS, PredictionConfig


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("recaffe predict", description="Segment images with a trained model.")
    parser.add_argument(
        "model", type=Path, metavar="MODEL_DIR", help="a folder that training wrote, such as artifacts/train"
    )
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGES", help="image files, or folders of them")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="gets PNGs or TIFFs of class indices, and a table",
    )
    parser.add_argument(
        "--overlays", "--overlay", action="store_true", help="also write NAME.overlay.jpg, for looking at"
    )
    parser.add_argument(
        "--probabilities", action="store_true", help="also write NAME.probabilities.tif, with a band for each class"
    )
    parser.add_argument(
        "--polygons",
        action="store_true",
        help="also write polygons.json, as COCO for CVAT and Label Studio; or NAME.geojson for an image on a map",
    )
    add_prediction_arguments(parser)
    options = parser.parse_intermixed_args(arguments)
    config = PredictionConfig(options.flip, options.scales, options.window)

    from recaffe.segmentation.model_folder import ModelCard
    from recaffe.segmentation.prediction.planning import Extras, plan_outputs

    extras = Extras(options.overlays, options.probabilities, options.polygons)
    plan = plan_outputs(options.images, options.out, ModelCard.read(options.model).bands, extras)

    from recaffe.segmentation.prediction.files import predict_files
    from recaffe.segmentation.prediction.segmenter import Segmenter

    process.skip_last_collection()
    model = Segmenter.load(options.model, config, options.device, options.precision)
    with process.handling({"SIGTERM": _interrupt}):  # So that a job that is cancelled still gets its table.
        predict_files(model, plan)
    table, *polygons = plan.documents
    print(f"Wrote {len(plan.tasks):,} prediction{'s' * (len(plan.tasks) != 1)} to {options.out}")
    print(f"{table} lists them, the least sure first.")
    if polygons:
        print(f"The polygons are in {listed(polygons, 3)}.")


def add_prediction_arguments(parser: argparse.ArgumentParser) -> None:
    """Those that `predict` and `score` share."""
    parser.add_argument("--flip", action="store_true", help="average with the prediction for the mirror image")
    parser.add_argument("--scales", type=scales, default=[1.0], metavar="0.75,1,1.25", help="average over these scales")
    parser.add_argument("--window", type=int, metavar="PIXELS", help="the side of the windows for large images")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument(
        "--precision", choices=PREDICTION_PRECISIONS, default="float32", help="fast is bfloat16, if the hardware has it"
    )


def _interrupt() -> None:
    raise KeyboardInterrupt


def scales(text: str) -> list[float]:
    return [float(scale) for scale in text.split(",")]
