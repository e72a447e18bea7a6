"""A model that works on smaller images: in training, prediction and export."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from torch.nn import functional as F

from recaffe.cli.main import main
from recaffe.data.batches.sampling import shrunk
from recaffe.data.config import ClassConfig, DatasetConfig
from recaffe.data.dataset import Dataset
from recaffe.data.store.conversion import convert_dataset
from recaffe.data.store.mean import write_dataset_mean
from recaffe.segmentation.config import PredictionConfig
from recaffe.segmentation.model_folder import ModelCard
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.scoring.confusion import confusion
from recaffe.segmentation.scoring.evaluation import evaluate
from tests.segmentation.small import prepared, recipe, trained

FACTOR = 3


def blown_up(pixels):
    return pixels.repeat(FACTOR, 0).repeat(FACTOR, 1)


@pytest.fixture(scope="module")
def coarse(model, tmp_path_factory):
    folder = shutil.copytree(model, tmp_path_factory.mktemp("coarse") / "model")
    replace(ModelCard.read(folder), downscale=FACTOR).write(folder)
    return folder


def photograph(height, width):
    small = np.random.default_rng(0).integers(256, size=(height // 20 + 2, width // 20 + 2, 3), dtype=np.uint8)
    return cv2.resize(small, (width, height))


@pytest.mark.parametrize("size", [(1, 2), (100, 50), (302, 193)])
def test_its_scores_are_those_of_the_smaller_image_enlarged(size, model, coarse):
    image = photograph(*size)
    means = F.avg_pool2d(torch.tensor(image).permute(2, 0, 1).float(), FACTOR, ceil_mode=True, count_include_pad=False)
    [(_, small)] = Segmenter.load(model, device="cpu").scores(means.permute(1, 2, 0).numpy())
    expected = F.interpolate(small[None], scale_factor=FACTOR, mode="bilinear")[0, :, : size[0], : size[1]].softmax(0)
    np.testing.assert_allclose(Segmenter.load(coarse, device="cpu").probabilities(image), expected, atol=1e-5)


def test_windows_give_what_one_pass_gives(coarse):
    image = photograph(1700, 1500)
    whole, windowed = (Segmenter.load(coarse, PredictionConfig(window=side), "cpu") for side in (640, 384))
    assert [list(map(len, model.grid(image.shape[:2]))) for model in (whole, windowed)] == [[1, 1], [3, 3]]
    np.testing.assert_allclose(windowed.probabilities(image), whole.probabilities(image), atol=1e-4)


def test_its_export_takes_and_gives_the_images_own_size(coarse, tmp_path):
    assert main(["export", str(coarse), "--out", str(tmp_path / "model.onnx")]) == 0
    image = photograph(200, 131)
    given = {"data": image.transpose(2, 0, 1)[None].astype(np.float32)}
    [scores] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, given)
    np.testing.assert_allclose(
        torch.tensor(scores[0]).softmax(0), Segmenter.load(coarse).probabilities(image), atol=1e-4
    )


def test_it_learns_from_enlarged_images_what_it_would_from_the_images(dataset, tmp_path):
    data, weights = Dataset(dataset), {}
    for factor in 1, FACTOR:
        root = tmp_path / str(factor)
        for split in data.splits.values():
            for index, name in enumerate(split.names):
                for kind, pixels in zip(("images", "masks"), split[index], strict=True):
                    (folder := root / kind / split.name).mkdir(parents=True, exist_ok=True)
                    cv2.imwrite(str(folder / f"{name}.png"), blown_up(pixels) if factor > 1 else pixels)
        classes = [ClassConfig(name, [value]) for value, name in enumerate(data.classes)]
        config = DatasetConfig("own", "own", str(root), images="images", masks=["masks"], classes=classes, ignore=[255])
        convert_dataset(replace(config, group="none"), converted := root / "converted")
        write_dataset_mean(converted, converted)
        start = prepared(converted, root / "start", downscale=factor, mean=[100, 100, 100])
        out = trained(recipe(test_interval=0), converted, start, root)
        weights[factor] = Segmenter.load(out).net.stored_blobs
    torch.testing.assert_close(weights[FACTOR], weights[1], rtol=1e-3, atol=1e-4)

    card, val = json.loads((out / "model.json").read_text()), Dataset(converted).splits["val"]
    assert (card["format"], card["downscale"]) == (3, FACTOR)
    model = Segmenter.load(out)
    counts = sum(confusion(val.label(index), model.labels(val.image(index)), len(classes)) for index in range(len(val)))
    np.testing.assert_array_equal(evaluate(model, val).scores.counts, counts)


@pytest.mark.parametrize(("shape", "expected"), [((7, 9, 6), (2, 3, 6)), ((2, 4, 2), (1, 1, 2))])
def test_any_bands_and_sizes_shrink(shape, expected):
    image = np.random.default_rng(0).random(shape, np.float32)
    small, label = shrunk(image, np.zeros(shape[:2], np.uint8), FACTOR)
    assert (small.shape, label.shape) == (expected, expected[:2])
    np.testing.assert_allclose(small[0, 0], image[:FACTOR, :FACTOR].mean((0, 1)), rtol=1e-5)
