"""What a reader cannot know, or what is wrong in its file, is named with the way out."""

import json

import numpy as np
import pytest
import tifffile
from scipy.io import savemat

from recaffe.data.overlays import write_label_png, write_picture
from recaffe.data.sources.layouts import source_files
from recaffe.data.sources.survey import Choices, survey
from recaffe.errors import DataError, RecaffeError
from tests.data.drawing import COLOURS, image_of, labels_of, save, write_json
from tests.data.sources.readers import test_formats as formats
from tests.data.sources.readers.test_formats import TRUTHS, images, write

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

SQUARE = [[4, 4, 18, 4, 18, 18, 4, 18]]


def coco(root, **changes):
    images(root)
    content = {
        "images": [{"id": seed, "file_name": f"s{seed}.png"} for seed in range(5)],
        "categories": [{"id": 1, "name": "Fußgänger"}, {"id": 2, "name": "Fußga\u0308nger"}],
        "annotations": [{"image_id": seed, "category_id": 1 + seed % 2, "segmentation": SQUARE} for seed in range(4)],
    }
    write_json(root / "all.json", content | {key: content[key] + more for key, more in changes.items()})


def test_two_spellings_of_a_name_are_one_class(tmp_path):
    coco(tmp_path)
    assert [entry.name for entry in survey(tmp_path, []).config.classes] == ["background", "Fußgänger"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"images": [{"id": 1, "file_name": "s0.png"}]}, 'two images have the id 1: "s0.png" and "s1.png"'),
        ({"categories": [{"id": 1, "name": "cup"}]}, "two categories have the id 1"),
        (
            {
                "categories": [{"id": 3, "name": None}],
                "annotations": [{"image_id": 4, "category_id": 3, "segmentation": SQUARE}],
            },
            "a class has no name",
        ),
        ({"annotations": [{"image_id": 9, "category_id": 1, "segmentation": SQUARE}]}, "image_id 9"),
        ({"annotations": [{"image_id": 4, "category_id": 1, "segmentation": [["a"] * 6]}]}, "of the wrong kind"),
    ],
)
def test_a_bad_coco_file_is_refused(tmp_path, changes, message):
    coco(tmp_path, **changes)
    with pytest.raises(RecaffeError, match=rf"all\.json.*{message}"):
        survey(tmp_path, [])


@pytest.mark.parametrize(
    ("writer", "file", "old", "new", "message"),
    [
        (formats.yolo, "labels/s1.txt", "\n1 ", "\n7 ", r"s1\.txt:2 .* the class 7 has no name"),
        (formats.yolo, "labels/s1.txt", "\n1 ", "\n1 30 20 ", r"s1\.txt:2 .* from 0 to 1"),
        (formats.yolo, "data.yaml", "names:", "kpt_shape: [4, 2]\nnames:", "poses"),
        (formats.cvat, "annotations.xml", "</annotations>", "", "not whole XML"),
        (formats.cvat, "annotations.xml", 'width="72"', 'width="36"', "is for an image of 36×48"),
        (formats.cvat, "annotations.xml", "<box", "<blob", "'blob' is unknown"),
        (formats.run_lengths, "labels.csv", "s4.png_cup,", "s4.png_cup,3450 9", r"labels\.csv:10 .* from 1 to 3,456"),
        (formats.run_lengths, "labels.csv", "s4.png_cup,", "s4.png_cup,1,2", "does not fit its header"),
        (formats.via, "project.json", '"remark": ""', '"remark": "big"', "kind, remark.*--read-as"),
        (formats.label_studio, "project.json", "/s2.png", "/gone.png", "gone.png has no image"),
        (formats.nnunet, "dataset.json", '"cup": 1, ', "", r"s0\.png holds 1, which its dataset does not declare"),
    ],
)
def test_a_fault_is_traced_to_its_place(tmp_path, writer, file, old, new, message):
    writer(tmp_path)
    write(tmp_path / file, (tmp_path / file).read_text().replace(old, new))
    with pytest.raises(RecaffeError, match=message):
        survey(tmp_path, [])


def test_yolos_boxes_are_ignored_and_alone_are_refused(tmp_path):
    formats.yolo(tmp_path)
    write(tmp_path / "labels/s4.txt", "0 0.5 0.5 0.25 0.5")
    assert (labels_of(survey(tmp_path, []))[4] == 255).sum() == 18 * 24
    for seed in range(4):
        write(tmp_path / f"labels/s{seed}.txt", "0 0.5 0.5 0.25 0.5")
    with pytest.raises(DataError, match="not for detection"):
        survey(tmp_path, [])


def test_a_task_that_nobody_annotated_is_not_background(tmp_path):
    formats.label_studio(tmp_path)
    tasks = json.loads((tmp_path / "project.json").read_text())
    tasks[1]["annotations"] = []
    write_json(tmp_path / "project.json", tasks)
    with pytest.raises(DataError, match=r"s1\.png has no mask"):
        survey(tmp_path, [])


def test_the_order_of_run_lengths_is_asked_where_the_images_do_not_show_it(tmp_path):
    for seed in range(3):
        save(tmp_path / f"{seed}.png", image_of(np.zeros((8, 8), np.uint8)) * 0 + seed)
    write(tmp_path / "a.csv", "id,rle\n0,9 3 17 3\n1,9 3 17 3\n2,9 3 17 3")
    with pytest.raises(DataError, match="--read-as columns or --read-as rows"):
        survey(tmp_path, [])
    assert np.argwhere(labels_of(survey(tmp_path, [], Choices(read_as="rows")))[0])[-1].tolist() == [2, 2]
    assert labels_of(survey(tmp_path, [], Choices(read_as="columns")))[0][0].tolist() == [0, 1, 1, 0, 0, 0, 0, 0]


def test_two_arrays_that_could_be_the_label_need_a_choice(tmp_path):
    images(tmp_path)
    for seed, truth in enumerate(TRUTHS):
        savemat(tmp_path / f"s{seed}.mat", {"inst_map": truth * 5, "type_map": truth})
    with pytest.raises(DataError, match=r"inst_map \(72×48\), type_map.*--read-as"):
        survey(tmp_path, [])
    assert survey(tmp_path, [], Choices(read_as="type_map")).config.classes[2].values == [2]


def test_two_peoples_drawings_are_not_two_classes(tmp_path):
    images(tmp_path)
    for seed, truth in enumerate(TRUTHS):
        save(tmp_path / f"masks/anna/s{seed}.png", truth > 0)
        save(tmp_path / f"masks/ben/s{seed}.png", np.roll(truth > 0, 2))
    with pytest.raises(DataError, match=r"two people's drawings.*--format class_folders"):
        survey(tmp_path, [])


@pytest.mark.parametrize("repeated", [1, 4])
def test_objects_may_overlap_now_and_then_and_often_if_the_format_is_given(tmp_path, repeated):
    for seed, truth in enumerate(TRUTHS[:4]):
        save(tmp_path / f"s{seed}/images/s{seed}.png", image_of(truth, seed))
        for number, shape in enumerate([truth == 1, truth == 2, *[np.roll(truth == 1, 2)] * (seed < repeated)]):
            save(tmp_path / f"s{seed}/masks/{'abc'[number]}.png", shape)
    if repeated > 1:
        with pytest.raises(DataError, match=r"two people's drawings.*--format object_files"):
            survey(tmp_path, [])
    found = survey(tmp_path, [], Choices(format="object_files" if repeated > 1 else "auto"))
    np.testing.assert_array_equal(labels_of(found)[0], (TRUTHS[0] > 0) | np.roll(TRUTHS[0] == 1, 2))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 .5 .5 .2 .2", "only boxes"),
        ("0 36 24 10 12", "only boxes"),
        ("0 12 10 40 10 40 30", r"s0\.txt:1 .* holds 40.*Divide pixels"),
    ],
)
def test_yolo_files_of_other_numbers_are_named(tmp_path, line, message):
    images(tmp_path)
    for seed in range(5):
        write(tmp_path / f"labels/s{seed}.txt", line)
    with pytest.raises(DataError, match=message):
        survey(tmp_path, [])
    for seed, truth in enumerate(TRUTHS):
        save(tmp_path / f"masks/s{seed}.png", truth)
    assert survey(tmp_path, []).config.format == "folders"


def test_masks_that_end_in_a_class_are_shown_their_folders(tmp_path):
    images(tmp_path)
    for seed, truth in enumerate(TRUTHS):
        save(tmp_path / f"masks/s{seed}_car.png", truth == 1)
        save(tmp_path / f"masks/s{seed}_boat.png", truth == 2)
    with pytest.raises(DataError, match=r"has a mask\. .* a folder, as in masks/boat/s0\.png"):
        survey(tmp_path, [])


def test_an_image_is_found_under_the_name_that_label_studio_gave_its_upload(tmp_path):
    formats.label_studio(tmp_path)
    (tmp_path / "images/s1.png").rename(tmp_path / "images/My pic (1).png")
    project = tmp_path / "project.json"
    write(project, project.read_text().replace("s3://b/s1.png", "/data/upload/3/a1b2c3d0-My_pic_1.png"))
    np.testing.assert_array_equal(labels_of(survey(tmp_path, []))[0] > 0, TRUTHS[1] > 0)


@pytest.mark.parametrize("as_background", [False, True])
def test_our_own_predictions_in_an_export_are_no_images(tmp_path, as_background):
    formats.yolo(tmp_path)
    config = survey(tmp_path, [], Choices(unpaired_as_background=as_background)).config
    before = source_files(config)
    write_label_png(tmp_path / "predictions/s0.png", TRUTHS[0], COLOURS)
    write_picture(tmp_path / "predictions/s0.overlay.jpg", image_of(TRUTHS[0]))
    tifffile.imwrite(tmp_path / "predictions/s1.tif", TRUTHS[1], software="recaffe")
    assert source_files(config) == before
    assert "recaffe made them: 3 pictures" in survey(tmp_path, []).report


EACH_IMAGE = "def read(files):\n    return files.export((path.name, path, draw, '') for path in files.images)\n"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def read(files:\n", "1: SyntaxError"),
        ("\nimport no_such_module", "2: ModuleNotFoundError"),
        ("import json\ndef read(files):\n    json.loads('')", "3: JSONDecodeError"),
        ("\ndef read():\n    pass", "2: TypeError"),
        ("\ndef read(files):\n    return []", "2: the function returned list, where Export is needed"),
        ("from recaffe.data.sources.readers import Export\nread = lambda files: Export([1])", "2: an Export needs"),
        (EACH_IMAGE + "def draw(image):\n    1 / 0", "4: ZeroDivisionError"),
        (EACH_IMAGE + "def draw(image):\n    return image.bands()", "3: .* ndarray, where Mask is needed"),
    ],
)
def test_a_fault_in_a_users_reader_is_traced_to_its_line(tmp_path, code, message):
    images(tmp_path / "in")
    write(reader := tmp_path / "reader.py", code)
    with pytest.raises(RecaffeError, match=rf"reader\.py:{message}"):
        survey(tmp_path / "in", [], Choices(format=str(reader)))


def test_an_image_that_two_formats_annotate_needs_a_choice(tmp_path):
    formats.cvat(tmp_path)
    formats.via(tmp_path)
    with pytest.raises(DataError, match="--format"):
        survey(tmp_path, [])
    np.testing.assert_array_equal(
        np.array(labels_of(survey(tmp_path, [], Choices(format="via")))) > 0, np.array(TRUTHS) > 0
    )


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("a.nii.gz", "", "medical volume.*pages of a TIFF"),
        ("a.shp", "", "gdal_rasterize"),
        ("a.xml", "<annotation><object/></annotation>", "VOC's XML of boxes"),
        ("a.json", '{"type": "FeatureCollection"}', "GeoJSON"),
    ],
)
def test_a_known_format_that_is_not_read_is_named(tmp_path, file, text, message):
    images(tmp_path)
    write(tmp_path / "labels" / file, text)
    with pytest.raises(DataError, match=message):
        survey(tmp_path, [])
