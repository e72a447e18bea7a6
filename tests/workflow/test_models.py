"""A run's model, as a user of MLflow meets it."""

import io
import shutil
import sys
from dataclasses import asdict
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import tifffile
from mlflow.exceptions import MlflowException
from PIL import Image

from recaffe.data.config import DatasetConfig, ShapesConfig
from recaffe.data.dataset import Dataset
from recaffe.data.images import encode_image
from recaffe.data.store.conversion import convert_dataset
from recaffe.data.store.mean import write_dataset_mean
from recaffe.segmentation.config import PredictionConfig
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.workflow.tracking.pyfunc import write_pyfunc
from recaffe.workflow.tracking.tracker import mlflow_run
from tests.segmentation import bands, small
from tests.workflow.workspaces import client_of, run_script

USUAL = asdict(PredictionConfig())


@pytest.fixture(autouse=True)
def without_the_models_code(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    convert_dataset(DatasetConfig(name="shapes", layout="shapes", shapes=ShapesConfig(4, 1)), folder)
    write_dataset_mean(folder, folder)
    return folder


@pytest.fixture(scope="module")
def trained(shapes, tmp_path_factory):
    folder, recipe = tmp_path_factory.mktemp("train"), small.recipe(max_iter=30, test_interval=0, snapshot=0)
    recipe.loss.class_balance = 1  # So that even this short run predicts several classes.
    return small.trained(recipe, shapes, small.prepared(shapes, folder / "start"), folder)


@pytest.fixture(scope="module")
def photo(shapes):
    return Dataset(shapes).splits["val"][0][0]


def labels(model, content):
    (mask,) = model.predict(pd.DataFrame({"image": [content]}))["mask"]
    return np.asarray(Image.open(io.BytesIO(mask)))


def packed(model, folder, **prediction):
    write_pyfunc(model, folder / "packed", "run", 7, USUAL | prediction)
    return folder / "packed"


def test_it_predicts_as_its_run_was_scored_unless_told_otherwise(tmp_path, trained, photo):
    folder, expected = packed(trained, tmp_path, scales=[0.5]), []
    for told, scales in (None, [0.5]), ({"scales": [1.0], "device": "cpu"}, [1.0]):
        expected.append(Segmenter.load(folder, PredictionConfig(scales=scales)).predict(photo))
        model = mlflow.pyfunc.load_model(str(folder), model_config=told)
        assert np.array_equal(labels(model, encode_image(photo)), expected[-1])
    assert not np.array_equal(*expected)


@pytest.mark.parametrize("takes", [bands.FIVE, bands.first(1, is_deep=True), bands.first(2)], ids=str)
def test_a_model_of_bands_takes_its_own_example_and_tiffs(tmp_path, takes):
    start = small.prepared(bands.converted(tmp_path / "data", takes, images=1), tmp_path / "start")
    model = mlflow.pyfunc.load_model(str(packed(start, tmp_path)))
    assert labels(model, model.input_example["image"][0]).shape == (32, 32)
    values = bands.scene(0, takes.count, (40, 56))[0]
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(values if takes.is_deep else np.uint8(values >> 4), 2, 0))
    assert labels(model, (tmp_path / "a.tif").read_bytes()).shape == (40, 56)


def test_a_path_is_refused_though_the_file_is_there(tmp_path, trained, photo):
    (path := tmp_path / "a.png").write_bytes(encode_image(photo))
    model = mlflow.pyfunc.load_model(str(packed(trained, tmp_path)))
    for given in str(path), path, bytes(path), path.as_uri().encode():
        with pytest.raises(MlflowException, match=r"row 1 is (a \w+\. Give the file's bytes|not a readable image)"):
            model.predict(pd.DataFrame({"image": [path.read_bytes(), given]}))


def test_a_registered_model_moves_with_its_project(project, trained, photo):
    with mlflow_run("trained", project=project) as tracker:
        tracker.log_model(trained, 7, USUAL)
    client = client_of(project)
    client.create_registered_model("roofs")
    client.create_model_version("roofs", f"{client.get_run(tracker.run.id).info.artifact_uri}/model", tracker.run.id)
    moved = shutil.move(project, project.with_name("elsewhere"))
    run_script(Path(moved), "configure")
    model = mlflow.pyfunc.load_model(client_of(Path(moved)).get_model_version_download_uri("roofs", "1"))
    assert np.array_equal(labels(model, encode_image(photo)), Segmenter.load(trained).predict(photo))
