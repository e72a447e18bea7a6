"""Data files run no code, and the names in them lead nowhere."""

import base64
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from recaffe.cli.main import main
from recaffe.data.sources.survey import survey
from recaffe.data.store.conversion import convert_dataset
from tests.cli.project import all_files, refusal, write_files  # noqa: F401
from tests.data.drawing import write_json
from tests.pycaffe.workspace import workspace  # noqa: F401


@pytest.fixture(autouse=True)
def files(workspace):  # noqa: F811
    write_files()


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_a_pickle_is_never_loaded(refusal):  # noqa: F811
    for file in "start.caffemodel", "mean.binaryproto", "db/data.mdb":
        Path(file).write_bytes(pickle.dumps(MakesAFolder()))
        refusal(f"inspect {file}")
    Path("masks/first.png").unlink()
    np.save("masks/first.npy", np.array([[MakesAFolder()]]))
    assert "first.npy" in refusal("inspect --images images --masks masks")


def written_by(action):
    before = all_files()
    action()
    return {path.parts[0] for path, time in all_files().items() if before.get(path, 0) != time}


def test_names_in_a_list_are_only_keys():
    Path("lists").mkdir()
    Path("lists/up.txt").write_text("../images/first.jpg 0\n..\\images\\second.jpg 1")
    assert written_by(lambda: main(["convert_imageset", "lists", "lists/up.txt", "out"])) == {"out"}


@pytest.mark.parametrize("kind", ["LabelMe", "COCO"])
def test_names_in_annotations_stay_in_the_output(kind):
    names, label, corners = (
        ["../../first.jpg", str(Path("elsewhere/second.jpg").absolute())],
        "../up",
        [1, 1, 9, 1, 9, 9],
    )
    if kind == "COCO":
        pytest.importorskip("pycocotools")
        content = {
            "images": [{"id": number, "file_name": name} for number, name in enumerate(names)],
            "categories": [{"id": 1, "name": label}],
            "annotations": [{"image_id": 0, "category_id": 1, "segmentation": [corners]}],
        }
        write_json(Path("outlines/all.json"), content)
    else:
        embedded = base64.b64encode(Path("images/first.jpg").read_bytes()).decode()
        shapes = [{"label": label, "points": np.reshape(corners, (3, 2)).tolist()}]
        for number, name in enumerate([*names, "../../embedded.jpg"]):
            write_json(Path(f"outlines/{number}.json"), {"shapes": shapes, "imagePath": name, "imageData": embedded})
    found = survey(Path("images"), [Path("outlines")])
    assert {pair.name for pair in found.pairs} - {"2"} == {"first", "second"}
    assert written_by(lambda: convert_dataset(found.config, Path("out"))) == {"out"}
