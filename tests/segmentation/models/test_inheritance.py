import json
import shutil

import numpy as np
import pytest

from recaffe.data.dataset import Dataset
from recaffe.data.overlays import voc_colour
from recaffe.data.sources.legend import Legend
from recaffe.segmentation.models.inheritance import class_origins
from recaffe.segmentation.prediction.segmenter import Segmenter
from tests.segmentation.small import prepared


def palette(count):
    return [list(voc_colour(index)) for index in range(count)]


@pytest.mark.parametrize(
    ("classes", "origins"),
    [
        ("ground roof tree pool", [0, 1, 2, None]),
        ("ground pool Tree roof", [0, None, 2, 1]),
        ("ground house tree", [0, 1, 2]),
        ("Boden Dach Baum", [0, 1, 2]),
        ("ground tree", [0, 2]),
        ("cell wall", [None, None]),
    ],
)
def test_a_class_is_known_by_its_name_or_else_by_its_mark(classes, origins):
    assert class_origins(["ground", "roof", "tree"], classes.split(), [0, 1, 2], list(range(len(origins)))) == origins


def test_a_class_that_is_renamed_below_a_new_one_is_told_by_its_value_in_the_masks(dataset, model, tmp_path, capsys):
    old, changed = shutil.copytree(model, tmp_path / "old"), shutil.copytree(dataset, tmp_path / "dataset")
    Legend([[0], [1], [2], [3], [4]]).write(old)
    Legend([[0], [9], [1], [2], [3], [4]]).write(changed)
    facts = json.loads((changed / "dataset.json").read_text())
    facts |= {"classes": ["background", "star", "circle", *facts["classes"][2:]], "palette": palette(6)}
    (changed / "dataset.json").write_text(json.dumps(facts))
    prepared(changed, tmp_path / "start", weights=str(old / "model.caffemodel"))
    assert 'circle (which was "disc"), ring, triangle, cross. New: star.' in capsys.readouterr().out


def test_with_a_class_added_and_others_moved_the_model_starts_by_predicting_as_it_did(dataset, model, tmp_path, capsys):
    changed = shutil.copytree(dataset, tmp_path / "dataset")
    facts = json.loads((changed / "dataset.json").read_text())
    facts |= {"classes": ["star", *facts["classes"][::-1]], "palette": palette(6)}
    (changed / "dataset.json").write_text(json.dumps(facts))
    start = prepared(changed, tmp_path / "start", weights=str(model / "model.caffemodel"))
    assert "New: star." in capsys.readouterr().out
    image = Dataset(dataset).splits["val"].image(0)
    (_, before), (_, after) = (next(Segmenter.load(folder, device="cpu").scores(image)) for folder in (model, start))
    np.testing.assert_allclose(after[1:].flip(0), before, atol=1e-4)
    assert (after[0] < after[1:].amax(0)).all()
