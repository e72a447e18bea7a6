"""`recaffe score`."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from recaffe.cli.main import main
from recaffe.data.config import ClassConfig, DatasetConfig
from recaffe.data.sources.class_table import ClassTable
from recaffe.data.sources.legend import Legend
from recaffe.data.sources.loading import open_source
from recaffe.data.sources.masks import Mask
from recaffe.data.store.mean import write_dataset_mean
from recaffe.errors import RecaffeError
from recaffe.segmentation.config import PredictionConfig
from recaffe.segmentation.model_folder import ModelCard
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.scoring.matching import matched
from recaffe.segmentation.scoring.report import score_model
from recaffe.segmentation.tracker import Tracker
from tests.data.drawing import boxes, converted, image_of, label_of, look, save, write_json
from tests.segmentation import bands
from tests.segmentation.small import prepared, recipe, trained

VALUES = np.array([0, 7, 3], np.uint8)
"""Of ground, roof and tree. The model's classes go by value, and so are in another order."""
NEW = range(100, 104)


def write_images(folder, seeds, values=VALUES):
    for seed in seeds:
        save(folder / f"images/{seed}.png", image_of(label_of(seed), seed))
        save(folder / f"masks/{seed}.png", values[label_of(seed)])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    write_images(root, range(6))
    for seed in range(6):
        for kind in "images", "masks":
            (root / kind / "train").mkdir(exist_ok=True)
            (root / kind / f"{seed}.png").rename(root / kind / f"train/{seed}.png")
    write_images(root / "new", NEW)
    for kind in "images", "masks":
        shutil.copytree(root / "new" / kind, root / kind / "val")
    found = look(root, group="none")
    for entry, name in zip(found.config.classes, ("background", "tree", "roof"), strict=True):
        entry.name = name
    dataset = converted(found, root / "converted").folder
    write_dataset_mean(dataset, dataset)
    start = prepared(dataset, root / "start")
    for name, iterations in ("good", 40), ("poor", 1):
        trained(recipe(max_iter=iterations, test_interval=0, snapshot=0), dataset, start, root / name)
    stage = score_model(root / "good/out", dataset, root / "stage", PredictionConfig(), "cpu", Tracker())
    return root / "good/out", stage["val"]


@pytest.fixture
def score(project, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*options, models=project[:1], masks="masks"):
        """The metrics, or the error."""
        given = ["--images", "images", "--masks", masks, "--out", "out", "--device", "cpu", "--group", "none"]
        if main(["score", *map(str, models), *given, *options]):
            return capsys.readouterr().err
        return json.loads(Path("out/comparison.json" if models[1:] else "out/metrics.json").read_text())

    return run


def test_it_equals_the_score_stage_and_a_count_of_predicts_files(project, score):
    write_images(Path(), NEW)
    assert score() == {"all": project[1]}
    assert main(["predict", str(project[0]), "images", "--out", "predicted", "--device", "cpu"]) == 0
    predicted = VALUES[[0, 2, 1]][np.array([Image.open(f"predicted/{seed}.png") for seed in NEW])]
    truth = VALUES[np.array([label_of(seed) for seed in NEW])]

    def mean_iu(a, b):
        return np.mean([((a == value) & (b == value)).sum() / ((a == value) | (b == value)).sum() for value in VALUES])

    assert project[1]["mean_iu"] == pytest.approx(mean_iu(predicted, truth)) and 0.5 < project[1]["mean_iu"] < 1
    with Path("out/all_images.csv").open(encoding="utf-8-sig") as file:
        rows = {row["image"]: float(row["mean_iu"]) for row in csv.DictReader(file)}
    assert rows == pytest.approx(dict(zip(map(str, NEW), map(mean_iu, predicted, truth), strict=True)), abs=1e-6)
    assert list(rows.values()) == sorted(rows.values())
    assert score(masks="predicted")["all"]["mean_iu"] == 1


def test_names_count_before_values(project, score):
    write_images(Path(), NEW, values=VALUES[[0, 2, 1]])
    Path("classes.txt").write_text("0, Background\n3, Roof\n7, tree\n")
    assert score() == {"all": project[1]}
    assert score("--match", "values")["all"]["mean_iu"] < 0.4


def test_classes_that_were_only_renamed_go_by_their_values(project, score):
    write_images(Path(), NEW)
    Path("classes.txt").write_text("0, background\n3, Baum\n7, Dach\n")
    assert score() == {"all": project[1]}


def test_annotations_go_by_name_and_a_stranger_is_refused_or_ignored(project, score):
    write_images(Path(), NEW)
    for seed in NEW:
        shapes = [
            {"label": ("", "pool", "tree")[label], "shape_type": "rectangle", "points": [[x, y], [right, bottom]]}
            for label, x, y, right, bottom in boxes(seed)
        ]
        write_json(Path(f"drawn/{seed}.json"), {"imagePath": f"{seed}.png", "shapes": shapes})
    assert "the model lacks: pool" in score(masks="drawn") and not Path("out").exists()
    assert score("--rename", "pool=roof", masks="drawn")["all"]["per_class"]["roof"]["accuracy"] is not None
    by_class = score("--ignore", "pool", masks="drawn")["all"]["per_class"]
    assert by_class["roof"]["accuracy"] is None and by_class["tree"]["iu"] > 0.5


def test_an_unknown_value_is_refused_or_renamed(project, score):
    write_images(Path(), NEW, values=np.array([0, 7, 9], np.uint8))
    assert "The masks hold 9, and the model knows 0, 3, 7" in score()
    assert score("--rename", "9=tree") == {"all": project[1]}
    assert 'Did you mean "tree"' in score("--rename", "9=trees") and "They have" in score("--rename", "8=tree")


@pytest.mark.parametrize("void", [[], [255]])
def test_255_beside_only_0_is_a_foreground_and_never_void(void, project, score):
    write_images(Path(), NEW, values=np.array([0, 0, 255], np.uint8))
    model = Path(shutil.copytree(project[0], "model"))
    Legend([[0], [3], [7]], void).write(model)
    assert "The masks hold 255" in score(models=[model])

    found = look(Path.cwd())
    card = ModelCard([0, 0, 0], ["road", "crack"], [[0, 0, 0], [128, 0, 0]])
    assert matched(found.config, found.held, card, Legend([[0], [1]], void).meanings(), None)[0] == {0: 0, 255: 1}


def test_predictions_keep_their_classes_where_the_masks_number_them_otherwise(project, score):
    model = Path(shutil.copytree(project[0], "model"))
    Legend([[0], [2], [1]]).write(model)
    write_images(Path(), NEW, values=np.arange(3, dtype=np.uint8))
    tifffile.imwrite("images/tagged.tif", image_of(label_of(0)), extratags=[(42113, "s", 0, "255", False)])
    assert main(["predict", str(model), "images", "--out", "predicted", "--overlays", "--probabilities"]) == 0
    assert score(models=[model], masks="predicted")["all"]["mean_iu"] == 1

    config = look(Path.cwd(), masks="predicted").config
    assert [entry.name for entry in config.classes] == ["background", "tree", "roof"]
    config.classes = [ClassConfig(name, [value]) for value, name in enumerate(["background", "roof", "tree"])]
    labels = [sample.load().label for sample in open_source(config).samples]
    predicted = [*(Image.open(f"predicted/{seed}.png") for seed in NEW), tifffile.imread("predicted/tagged.tif")]
    np.testing.assert_array_equal(labels, 2 * np.array(predicted) % 3)
    config.classes[2].name = "wood"
    with pytest.raises(RecaffeError, match='holds "tree", which is no class'):
        open_source(config)


def test_a_model_of_bands_keeps_its_own_ranges(band_model, band_dataset, score, tmp_path):
    for seed in range(1000, 1003):
        values, label = bands.scene(seed)
        save(Path(f"masks/{seed}.png"), label)
        Path("images").mkdir(exist_ok=True)
        tifffile.imwrite(f"images/{seed}.tif", values, photometric="minisblack", planarconfig="contig")
    stage = score_model(band_model, band_dataset, tmp_path / "stage", PredictionConfig(), "cpu", Tracker())
    assert score(models=[band_model])["all"]["per_class"] == stage["val"]["per_class"]
    assert "the model takes photographs" in score("--match", "values", "--ignore", "none", "--numbers", "objects")


def test_two_models_are_compared_on_the_same_images(project, score, capsys):
    write_images(Path(), NEW)
    good, poor = project[0], project[0].parents[1] / "poor/out"
    comparison = score(models=[poor, good])
    assert comparison["beyond_noise"] and f"{good} is better" in capsys.readouterr().out
    assert comparison["mean_iu"][1] == json.loads(Path("out/2/metrics.json").read_text())["all"]["mean_iu"]
    assert not score(models=[good, good])["beyond_noise"]
    other = Path(shutil.copytree(good, "other"))
    replace(ModelCard.read(other), classes=["background", "tree", "pool"]).write(other)
    assert "Only one of the two models has pool, roof" in score(models=[good, other])


def test_it_replaces_only_its_own_results(score):
    write_images(Path(), NEW)
    assert score() == score()
    Path("out/pictures/mine.png").write_text("mine")
    assert "holds pictures/mine.png" in score() and Path("out/metrics.json").exists()


def test_one_split_can_be_chosen(project, score, capsys):
    for kind in "images", "masks":
        shutil.copytree(project[0].parents[1] / kind, kind)
    assert score("--split", "val") == {"all": project[1]}
    assert score() != {"all": project[1]} and "They include train and val" in capsys.readouterr().out
    assert 'no split "test"' in score("--split", "test")


def test_python_gives_the_same_scores_for_folders_and_for_lists(project, tmp_path):
    write_images(tmp_path, NEW)
    model = Segmenter.load(project[0], device="cpu")
    assert model.score(tmp_path / "images", str(tmp_path / "masks"), group="none") == project[1]
    images, labels = [tmp_path / f"images/{seed}.png" for seed in NEW], [2 * label_of(seed) % 3 for seed in NEW]
    assert model.score(images, labels) == project[1]
    assert model.score(tmp_path, ignore=[7])["per_class"]["roof"]["accuracy"] is None


@pytest.mark.parametrize(
    ("masks", "flags", "message"),
    [
        ([], {}, "1 images and 0 masks"),
        ([np.zeros((48, 70), int)], {}, "48×70"),
        ([np.full((48, 72), 7)], {}, "holds 7"),
        ([np.full((48, 72), 0.5)], {}, "holds 0.5"),
        ([np.zeros((48, 72), int)], {"split": "val"}, "only for paths"),
    ],
)
def test_lists_that_do_not_fit_are_refused(masks, flags, message, project):
    with pytest.raises(RecaffeError, match=message):
        Segmenter.load(project[0], device="cpu").score([image_of(label_of(0))], masks, **flags)


def test_a_predicted_class_is_kept_where_its_number_is_a_value_that_the_dataset_ignores():
    classes = [ClassConfig(name, [value]) for name, value in (("background", 0), ("tree", 1), ("roof", 3))]
    prediction = Mask(np.array([[0, 1, 2]]), [0, 1, 2], "palette", classes=("background", "tree", "roof"))
    assert ClassTable(DatasetConfig(classes=classes, ignore=[2])).label(prediction).tolist() == [[0, 1, 2]]
