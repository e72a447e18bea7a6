"""Each key of the config changes the result of the real stages, or is listed as one that must not."""

import hashlib
import json
import shutil
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from unittest import mock

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from recaffe.errors import RecaffeError
from recaffe.formats.weights import read_weights
from recaffe.net import hardware
from recaffe.segmentation.models import surgery
from recaffe.segmentation.models.pretrained import Pretrained
from recaffe.segmentation.scoring import pictures, record
from recaffe.segmentation.tracker import Tracker
from recaffe.workflow import config, steps
from recaffe.workflow.identity import BYSTANDERS
from recaffe.workflow.stage import Settings
from tests.workflow.workspaces import job_of, own_workspace

BASE = "device=cpu precision=float32 solver.max_iter=4 solver.test_interval=0 solver.warmup=0"
CLASSES = "dataset.classes=[{name:a,values:[%s]},{name:b,values:[%s]}]"

# The last word changes the result of the words before it, or makes them work at all.
CHANGES = [
    "dataset.root=data/other",
    "dataset.images=../other/photos",
    "dataset.masks=[moved]",
    "dataset.masks=[numbered] dataset.pair_by=number",
    "dataset.images=suffixed dataset.image_suffix=_q",
    "dataset.masks=[doubled] dataset.mask_suffix=_q",
    "dataset.masks=[fewer] dataset.skip_unpaired=true",
    "dataset.val_fraction=0 +dataset.split_lists={train:first.txt,val:second.txt}",
    "dataset.val_fraction=0.7",
    "dataset.val_fraction=0.5 dataset.group=sites.csv:site",
    "dataset.masks=[matlab] dataset.read_as=first dataset.format=matlab",
    "dataset.masks=[fewer] " + CLASSES % ("0,_background_", 255) + " dataset.unpaired_as_background=true",
    "dataset.masks=[matlab] dataset.format=matlab dataset.read_as=first dataset.read_as=second",
    f"{CLASSES % (0, 1)} dataset.numbers=objects",
    "dataset.bands=[3,2,1]",
    "dataset.root=data/deep dataset.ranges=[[0,9000]]",
    CLASSES % (255, 0),
    "dataset.masks=[void] dataset.ignore=[7]",
    f"dataset.masks=[palette] {CLASSES % (0, 255)} dataset.palettes=colours",
    "dataset.masks=[jpeg] dataset.blended_edges=true",
    "dataset.images=turned dataset.masks_drawn_on=upright dataset.masks_drawn_on=stored",
    "dataset=shapes dataset.shapes={train_images:3,val_images:1} dataset.shapes.seed=5",
    "model.weights=null model.architecture=resnet18",
    "model.weights=start/model.caffemodel",
    "model.mean=[0,50,100]",
    "model.width=6",
    "model.downscale=2",
    "model.architecture=timm model.encoder=test_resnet model.encoder=test_convnext",
    "model.architecture=timm model.encoder=test_resnet model.drop_path=0.5",
    "model.architecture=custom model.width=64 model.prototxt=start/deploy.prototxt",
    *(f"solver.{change}" for change in ["type=SGD", "base_lr=0.1", "lr_policy=fixed", "power=2", "momentum=0.5"]),
    *(f"solver.{change}" for change in ["momentum2=0.5", "delta=0.1", "weight_decay=1", "regularization_type=L1"]),
    *(
        f"solver.{change}"
        for change in ["clip_gradients=1e-6", "iter_size=2", "max_iter=3", "warmup=1", "batch_size=3"]
    ),
    "solver.lr_policy=exp solver.gamma=0.5",
    "solver.lr_policy=step solver.stepsize=9 solver.stepsize=2",
    "solver.lr_policy=multistep solver.stepvalue=[2]",
    "solver.type=RMSProp solver.momentum=0 solver.rms_decay=0.5",
    *(f"augment.{change}" for change in ["crop_size=48", "min_scale=0.5", "max_scale=2", "mirror=false", "rotation=9"]),
    *(f"augment.{change}" for change in ["stretch=0.3", "jitter=0.5", "tint=0.3", "rare_fraction=1"]),
    "augment.blur=1 augment.blur=2",
    "augment.flip=true",
    "augment.quarter_turns=true",
    "augment.function=stages/mine.py:darker",
    "loss.function=stages/mine.py:small",
    "solver.base_lr=0 solver.test_interval=1 solver.max_iter=40 solver.patience=1",
    "dataset.group=none folds=2",
    "dataset.group=none folds=2 fold=1",
    "augment.noise=5 augment.noise=20",
    *(
        f"loss.{change}"
        for change in ["normalize=false", "class_balance=1", "class_weights=[1,5]", "dice=0", "focal=2"]
    ),
    "prediction.flip=true",
    "prediction.scales=[0.5,1]",
    "dataset.root=data/large prediction.window=128",
    "seed=2",
    "precision=bfloat16",
]
CHANGES_OF_THE_NET = ["model=fcn32s model.stride=16", "model=fcn8s model.at_once=true"]
"""Too large to train here."""
NO_CHANGES = [
    "dataset.name=other",
    "model.name=other",
    "solver.display=1",
    "solver.average_loss=2",
    "solver.snapshot=1",
    "solver.keep_snapshots=1",
    "solver.step_seconds=9",
    "workers=0",
    "cache_megabytes=0",
    "solver.test_interval=1",  # But for which iteration's weights are the model.
]
TESTED_APART = {
    "dataset.layout": "data/store/test_conversion.py",
    "dataset.voc_root": "data/store/test_conversion.py",
    "dataset.unused_splits": "data/sources/test_later_splits.py",
    "device": "segmentation/training/test_devices.py",
    "processes": "pipeline/test_interruptions.py",
    "compile": "segmentation/training/test_compiling.py",
    "chain": "workflow/sweeps/test_sweeps.py",
    "tracked": "workflow/test_job.py",
}


def key_of(case):
    return ".".join(case.split()[-1].lstrip("+").partition("=")[0].split(".")[:2])


def write_variants(data):
    for index in range(4):
        image, mask = (Image.open(data / "mine" / folder / f"{index}.png") for folder in ("photos", "masks"))
        pixels, exif = np.array(mask), Image.Exif()
        exif[0x0112] = 3
        palette = Image.fromarray(pixels // 255)
        palette.putpalette([0, 0, 0, 255, 255, 255])
        variants = {
            "other/photos/{}.png": image.rotate(180),
            "other/masks/{}.png": mask,
            "large/photos/{}.png": image.resize((300, 200)),
            "large/masks/{}.png": mask.resize((300, 200), Image.NEAREST),
            "mine/moved/{}.png": mask.rotate(180),
            "mine/numbered/drawn{}x.png": mask,
            "mine/suffixed/{}_q.png": image,
            "mine/doubled/{}_q.png": mask,
            "mine/doubled/{}_z.png": mask,
            "mine/void/{}.png": Image.fromarray(np.where(np.arange(96) < 9, 7, pixels).astype(np.uint8)),
            "mine/palette/{}.png": palette,
            "mine/jpeg/{}.jpg": mask,
            "mine/turned/{}.jpg": image,
            "deep/photos/{}.png": Image.fromarray(np.array(image)[..., 0].astype(np.uint16) * 200),
            "deep/masks/{}.png": mask,
        }
        for name, picture in variants.items():
            (data / name).parent.mkdir(parents=True, exist_ok=True)
            picture.save(data / name.format(index), **{"exif": exif} if "turned" in name else {})
        (data / "mine/matlab").mkdir(exist_ok=True)
        savemat(data / f"mine/matlab/{index}.mat", {"first": pixels, "second": pixels[::-1]})
    (data / "mine/sites.csv").write_text("image,site\n0,a\n1,a\n2,a\n3,b\n")
    shutil.copytree(data / "mine/masks", data / "mine/fewer", ignore=lambda *_: ["0.png"])
    (data / "mine/first.txt").write_text("0\n2\n")
    (data / "mine/second.txt").write_text("1\n")


def no_chart(*_):
    """Drawing would take longer than the training, and no chart is compared."""
    return np.zeros((1, 1, 3), np.uint8)


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    root = tmp_path_factory.mktemp("keys")
    own_workspace(root, root / "data/mine")
    write_variants(root / "data")
    (root / "stages/mine.py").write_text("darker = lambda x, y, seed: (x // 2, y)\nsmall = lambda x, *_: x.std()\n")

    @cache
    @mock.patch.object(pictures, "class_chart", no_chart)
    @mock.patch.object(record, "curves_picture", no_chart)
    def run(*words):
        job, out = job_of(root, *BASE.split(), *words), tmp_path_factory.mktemp("outputs")
        dataset, start, model = job.input("convert"), job.input("surgery"), out / "train"
        steps.train_model(Settings(job, "train"), dataset=dataset, start=start, out=model, tracker=Tracker())
        steps.score_model(Settings(job, "score"), dataset=dataset, model=model, out=out, tracker=Tracker())
        return out

    shutil.copytree(run() / "train", root / "start")
    run.root = root
    return run


def result(outputs, words):
    """The last iteration's weights, and the scores."""
    out = outputs(*words)
    (weights,) = out.glob("train/snapshots/*.caffemodel")
    arrays = b"".join(array.tobytes() for arrays in read_weights(weights).values() for array in arrays)
    return hashlib.sha256(arrays).hexdigest(), (out / "metrics.json").read_text()


def test_each_key_is_listed():
    listed = {*map(key_of, CHANGES + CHANGES_OF_THE_NET + NO_CHANGES), *TESTED_APART}
    assert listed == set(config.flattened(asdict(config.Config())))
    assert set(BYSTANDERS) <= set(map(key_of, NO_CHANGES))


@pytest.mark.parametrize("case", CHANGES, ids=key_of)
def test_it_changes_the_result(outputs, case):
    *before, _ = words = case.split()
    changed = result(outputs, words)
    with suppress(RecaffeError):
        assert result(outputs, before) != changed


@pytest.mark.parametrize("case", CHANGES_OF_THE_NET, ids=key_of)
def test_it_changes_the_net(outputs, case):
    models = (
        job_of(outputs.root, "model.width=64", *words).config.model for words in (case.split()[:-1], case.split())
    )
    first, second = (surgery.net_definition(model, Pretrained(), 2, channels=3) for model in models)
    assert first != second


@pytest.mark.parametrize("case", NO_CHANGES, ids=key_of)
def test_it_changes_no_weight(outputs, case):
    assert result(outputs, [case])[0] == result(outputs, [])[0]


@pytest.mark.parametrize(("data", "precision"), [("mine", "bfloat16"), ("deep", "float32")])
def test_auto_keeps_the_bits_of_deep_images(outputs, data, precision, monkeypatch):
    monkeypatch.setattr(hardware, "has_bfloat16", lambda device: True)
    card = json.loads((outputs(f"dataset.root=data/{data}", "precision=auto") / "train/model.json").read_text())
    assert card["trained_with"]["precision"] == precision
