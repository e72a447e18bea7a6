"""Each format gives the label that was drawn, with its names and splits, from the export's root alone."""

import base64
import io
import json
import tarfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from recaffe.data.sources.layouts import source_files
from recaffe.data.sources.readers import FORMATS
from recaffe.data.sources.survey import Choices, survey
from recaffe.errors import DataError
from tests.data.drawing import boxes, converted, image_of, label_of, save, stored, with_palette, write_json
from tests.data.sources.readers import make_exports

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

NAMES = ["background", "cup", "Fußgänger"]
TRUTHS = [*(label_of(seed) for seed in range(4)), 0 * label_of(0)]
"""The last image is declared empty."""
SHAPES = [*([(NAMES[index], *box) for index, *box in boxes(seed)] for seed in range(4)), []]


def images(root, pattern="images/{}.png"):
    for seed, truth in enumerate(TRUTHS):
        save(root / pattern.format(f"s{seed}"), image_of(truth, seed))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def corners(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def yolo(root):
    images(root)
    write(root / "data.yaml", "path: /their/machine\ntrain: images\nval: images\nnames:\n  0: cup\n  1: Fußgänger")
    for seed, shapes in enumerate(SHAPES[:-1]):
        rows = [[NAMES.index(name) - 1, *np.divide(corners(*box), (72, 48)).ravel()] for name, *box in shapes]
        write(root / f"labels/s{seed}.txt", "\n".join(" ".join(map(str, row)) for row in rows))


def cvat(root):
    images(root)
    tag = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
    parts = [
        f'<image name="s{seed}.png" width="72" height="48">{"".join(tag.format(*shape) for shape in shapes)}</image>'
        for seed, shapes in enumerate(SHAPES)
    ]
    write(root / "annotations.xml", f"<annotations>{''.join(parts)}</annotations>")


def label_studio_region(name, *box):
    return {"points": (100 * np.divide(corners(*box), (72, 48))).tolist(), "polygonlabels": [name]}


def label_studio(root):
    images(root)
    tasks = []
    for seed, shapes in enumerate(SHAPES):
        result = [{"value": label_studio_region(*shape)} for shape in shapes]
        annotations = [{"result": result}, {"result": [], "was_cancelled": True}]
        tasks.append({"id": seed, "data": {"image": f"s3://b/s{seed}.png?key=a.b"}, "annotations": annotations})
    write_json(root / "project.json", tasks)


def label_studio_min(root):
    images(root)
    tasks = [
        {"id": seed, "annotation_id": seed + 1, "annotator": 1, "image": f"/data/local-files/?d=x%5Cs{seed}.png"}
        | {"label": [label_studio_region(*shape) for shape in shapes]}
        for seed, shapes in enumerate(SHAPES)
    ]
    write_json(root / "project.json", tasks)


def supervisely(root):
    images(root, "ds0/img/{}.png")
    images(root, "ds0/masks_human/{}.png")
    write_json(root / "meta.json", {"classes": [{"title": name, "color": "#33DDFF"} for name in NAMES[1:]]})
    for seed, shapes in enumerate(SHAPES):
        objects = []
        for name, left, top, right, bottom in shapes:
            patch = io.BytesIO()
            with_palette(np.ones((bottom - top, right - left))).save(patch, "PNG", transparency=0)
            bitmap = {"data": base64.b64encode(zlib.compress(patch.getvalue())).decode(), "origin": [left, top]}
            polygon = {"exterior": corners(left, top, right - 1, bottom - 1), "interior": []}
            objects.append({"classTitle": name} | ({"bitmap": bitmap} if seed % 2 else {"points": polygon}))
        write_json(root / f"ds0/ann/s{seed}.png.json", {"size": {"height": 48, "width": 72}, "objects": objects})


def via_regions(shapes):
    return [
        {
            "shape_attributes": {"name": "rect", "x": left, "y": top, "width": right - left, "height": bottom - top},
            "region_attributes": {"kind": name, "remark": ""},
        }
        for name, left, top, right, bottom in shapes
    ]


def via(root):
    images(root)
    entries = {f"s{n}": {"filename": f"s{n}.png", "regions": via_regions(shapes)} for n, shapes in enumerate(SHAPES)}
    write_json(root / "project.json", {"_via_settings": {}, "_via_img_metadata": entries})


def via_table(root):
    images(root)
    lines = ["filename,region_shape_attributes,region_attributes"]
    for seed, shapes in enumerate(SHAPES):
        for region in via_regions(shapes) or [{"shape": {}, "attributes": {}}]:
            cells = (json.dumps(part).replace('"', '""') for part in region.values())
            lines.append('s{}.png,"{}","{}"'.format(seed, *cells))
    write(root / "regions.csv", "\n".join(lines))


def run_lengths(root, order="F"):
    images(root)
    lines = ["ImageId_ClassId,EncodedPixels"]
    for seed, truth in enumerate(TRUTHS):
        for index in 1, 2:
            ends = np.flatnonzero(np.diff((truth == index).ravel(order), prepend=False, append=False)) + 1
            ends[1::2] -= ends[::2]
            lines.append(f"s{seed}.png_{NAMES[index]},{' '.join(map(str, ends))}")
    write(root / "labels.csv", "\n".join(lines))


def run_lengths_by_rows(root):
    run_lengths(root, "C")


def nnunet(root):
    images(root, "imagesTr/{}_0000.png")
    images(root, "imagesTs/{}_0000.png")
    write_json(root / "dataset.json", {"labels": {"background": 0, "cup": 1, "Fußgänger": 2, "ignore": 3}})
    for seed, truth in enumerate(TRUTHS):
        save(root / f"labelsTr/s{seed}.png", truth)


def labelme_folders(root):
    images(root, "{}/img.png")
    images(root, "{}/label_viz.png")
    for seed, truth in enumerate(TRUTHS):
        order = np.array([0, 2, 1] if seed % 2 else [0, 1, 2])
        save(root / f"s{seed}/label.png", with_palette(order[truth]))
        write(root / f"s{seed}/label_names.txt", "\n".join(["_background_", *np.array(NAMES)[order[1:]]]))


def class_folders(root):
    images(root)
    for seed, truth in enumerate(TRUTHS):
        for index in (1, 2) if truth.any() else (1,):
            save(root / f"masks/{NAMES[index]}/s{seed}_{NAMES[index][:2]}.png", truth == index)


def object_files(root):
    images(root, "{0}/images/{0}.png")
    write(root / "classes.txt", "\n".join(NAMES))
    for seed, truth in enumerate(TRUTHS):
        for index in 1, 2:
            save(root / f"s{seed}/masks/{'fe'[index - 1]}{seed}d.png", truth * (truth == index))


def object_files_by_number(root):
    images(root, "{}.png")
    write(root / "classes.txt", "\n".join(NAMES))
    for seed, truth in enumerate(TRUTHS):
        save(root / f"s{seed}_mask.png", truth * (truth == 1) if seed % 2 else truth)
        if seed % 2:
            save(root / f"s{seed}_mask_1.png", truth * (truth == 2))


def matlab(root):
    images(root)
    write(root / "masks/classes.txt", "\n".join(NAMES))
    for seed, truth in enumerate(TRUTHS[:-1]):
        savemat(root / f"masks/s{seed}.mat", {"gt": {"label": truth.astype(float), "box": np.ones((2, 4))}})
    with h5py.File(path := root / "masks/s4.mat", "w", userblock_size=512) as file:
        file["label"] = TRUTHS[4].T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


WRITERS = [
    *(yolo, cvat, label_studio, label_studio_min, supervisely, via, via_table, run_lengths, run_lengths_by_rows),
    *(nnunet, labelme_folders, class_folders, object_files, object_files_by_number, matlab),
]


def named_labels(found, out):
    dataset = converted(found, out)
    labels = stored(dataset)
    return np.array(
        [
            np.array(dataset.classes)[labels[name][1]]
            for name in sorted(labels, key=lambda name: name[name.rindex("s") :])
        ]
    )


@pytest.mark.parametrize("writer", WRITERS, ids=lambda writer: writer.__name__)
def test_an_exports_root_gives_its_labels(tmp_path, writer):
    writer(tmp_path / "export")
    found = survey(tmp_path / "export", [])
    assert writer.__name__.startswith(found.config.format) and found.config.format in FORMATS
    np.testing.assert_array_equal(named_labels(found, tmp_path / "out"), np.array(NAMES)[np.array(TRUTHS)])


@pytest.mark.parametrize("writer", [yolo, labelme_folders, class_folders, object_files])
def test_every_file_that_a_label_is_made_of_counts_as_data(tmp_path, writer):
    writer(tmp_path)
    files = {path for path in tmp_path.rglob("*.*") if path.name not in ("label_viz.png", "classes.txt")}
    assert set(source_files(survey(tmp_path, []).config).values()) == files


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    with tarfile.open(Path(__file__).with_name("exports.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("name", ["cvat", "cvat masks", "coco", "voc", "cityscapes", "camvid", "yolo", "label studio"])
def test_what_the_real_writers_export_is_read(tmp_path, exports, name):
    found = survey(exports / name, [])
    truths = np.array([make_exports.scene(seed)[1] for seed in range(5)])
    is_wrong = named_labels(found, tmp_path / "out") != np.array(make_exports.NAMES)[truths]
    inside = np.minimum.reduce([np.roll(truths, (y, x), (1, 2)) == truths for y in (-1, 0, 1) for x in (-1, 0, 1)])
    assert not (is_wrong & inside if name in ("cvat", "coco", "yolo") else is_wrong).any()
    if name != "label studio":
        assert sorted(pair.split for pair in found.pairs) == sorted(make_exports.SPLITS)


def test_yolos_names_may_lie_above_the_folders_that_were_given(tmp_path):
    yolo(tmp_path / "export/part")
    (tmp_path / "export/part/data.yaml").rename(tmp_path / "export/data.yaml")
    found = survey(tmp_path / "export/part/images", [tmp_path / "export/part/labels"])
    assert (found.config.root, found.config.images) == (str(tmp_path / "export"), "part/images")
    np.testing.assert_array_equal(named_labels(found, tmp_path / "out"), np.array(NAMES)[np.array(TRUTHS)])


def test_nnunets_channels_are_bands_and_its_ignore_label_is_ignored(tmp_path):
    nnunet(root := tmp_path / "export")
    planes = np.random.default_rng(0).integers(256, size=(5, 2, 48, 72), dtype=np.uint8)
    for seed, channel in np.ndindex(5, 2):
        save(root / f"imagesTr/s{seed}_000{channel}.png", planes[seed, channel])
    save(root / "labelsTr/s0.png", np.where(TRUTHS[0] == 1, 3, TRUTHS[0]).astype(np.uint8))
    pictures, labels = zip(*stored(converted(survey(root, []), tmp_path / "out")).values(), strict=True)
    np.testing.assert_array_equal(pictures, planes.transpose(0, 2, 3, 1))
    np.testing.assert_array_equal(labels[0], np.where(TRUTHS[0] == 1, 255, TRUTHS[0]))


def test_cityscapes_has_19_classes_and_no_test(tmp_path):
    for seed, split in enumerate(["train", "val", "test"]):
        ids = np.uint8([1, 1, 1] if split == "test" else [7, 26, 4])[TRUTHS[seed]]
        save(tmp_path / f"in/leftImg8bit/{split}/ulm/ulm_{seed}_leftImg8bit.png", image_of(TRUTHS[seed], seed))
        for kind in "labelIds", "instanceIds", "color":
            save(tmp_path / f"in/gtFine/{split}/ulm/ulm_{seed}_gtFine_{kind}.png", ids)
    dataset = converted(survey(tmp_path / "in", []), tmp_path / "out")
    assert (list(dataset.splits), len(dataset.classes), dataset.classes[13]) == (["train", "val"], 19, "car")
    np.testing.assert_array_equal(dataset.splits["val"][0][1], np.array([0, 13, 255])[TRUTHS[1]])


def test_label_studios_brush_pictures_lead_to_its_json(tmp_path):
    images(tmp_path)
    save(tmp_path / "masks/task-1-annotation-1-by-1-tag-cup-0.png", TRUTHS[0])
    with pytest.raises(DataError, match="Export the project as JSON"):
        survey(tmp_path / "images", [tmp_path / "masks"])
    label_studio(tmp_path)
    found = survey(tmp_path / "images", [tmp_path / "masks"])
    np.testing.assert_array_equal(named_labels(found, tmp_path / "out"), np.array(NAMES)[np.array(TRUTHS)])


def test_a_users_own_reader_is_used(tmp_path):
    images(tmp_path / "in")
    write(tmp_path / "in/boxes.log", "\n".join(f"s{seed}.png cup 10 10" for seed in range(5)))
    manual = (Path(__file__).parents[4] / "docs/architecture.md").read_text().partition("## Add a format")[2]
    write(reader := tmp_path / "reader.py", manual.partition("```python\n")[2].partition("```")[0])
    found = survey(tmp_path / "in", [], Choices(format=str(reader)))
    assert reader in source_files(found.config).values()
    areas = (named_labels(found, tmp_path / "out") == "cup").sum(axis=(1, 2))
    np.testing.assert_allclose(areas, np.pi * 8**2, rtol=0.04)


def test_a_pictures_table_keeps_its_masks_beside_annotations(tmp_path):
    """A config without a `format` says by its values which of the two it is for."""
    images(tmp_path / "in")
    for seed, truth in enumerate(TRUTHS):
        save(tmp_path / f"in/masks/s{seed}.png", Image.fromarray(truth))
    found = survey(tmp_path / "in", [])
    cvat(tmp_path / "in")
    found.config.format = "auto"
    np.testing.assert_array_equal([label for _, label in stored(converted(found, tmp_path / "out")).values()], TRUTHS)
