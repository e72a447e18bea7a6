"""Labels that were made for another grid or size than their images have."""

import cv2
import numpy as np
import pytest

from recaffe.data.sources.survey import Choices, survey
from recaffe.errors import DataError
from tests.data.drawing import image_of, label_of, labels_of, look, save, write_json

TRUTHS = [label_of(seed) for seed in range(3)]


def write_maps(root, mask_grid, mask_folder="masks", **mask_options):
    """Images with pixels of 10 metres, whose corner is at 5,000 east and 9,000 north."""
    affine = pytest.importorskip("rasterio").Affine
    from tests.data.geotiffs import write_geotiff

    for seed, truth in enumerate(TRUTHS):
        write_geotiff(root / f"images/{seed}.tif", image_of(truth, seed), transform=affine(10, 0, 5000, 0, -10, 9000))
        write_geotiff(root / mask_folder / f"{seed}.tif", truth, transform=affine(*mask_grid), **mask_options)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ((10, 0, 5010, 0, -10, 9000), r"up to 1\.0 pixels off"),
        ((10, 0, 5000, 0, 10, 8520), "the other way up"),
        ((20, 0, 5000, 0, -20, 9000), r"up to 72\.0 pixels off"),
        ((10, 1, 5000, 0, -10, 9000), r"up to 4\.8 pixels off"),
    ],
)
def test_a_mask_on_another_grid_is_refused(tmp_path, grid, message):
    write_maps(tmp_path, grid)
    with pytest.raises(DataError, match=rf"masks/0\.tif .*{message}.*rio warp"):
        look(tmp_path)


def test_a_classs_layer_on_another_grid_is_refused(tmp_path):
    write_maps(tmp_path, (10, 0, 5000, 0, -10, 9000), "masks/field")
    write_maps(tmp_path, (10, 0, 5400, 0, -10, 9000), "masks/road")
    with pytest.raises(DataError, match=r"road/0\.tif lies up to 40"):
        look(tmp_path, format="class_folders")


@pytest.mark.filterwarnings("ignore:The given matrix is equal to Affine.identity")
@pytest.mark.parametrize("is_point", [False, True])
@pytest.mark.parametrize("grid", [(10, 0, 5005, 0, -10, 8995), (10.001, 0, 5000, 0, -10, 9000)])
def test_half_a_pixel_is_forgiven_whatever_the_coordinates_point_at(tmp_path, grid, is_point):
    write_maps(tmp_path, grid, then=lambda file: file.update_tags(AREA_OR_POINT="Point" if is_point else "Area"))
    np.testing.assert_array_equal(labels_of(look(tmp_path)), TRUTHS)


@pytest.mark.filterwarnings("ignore:The given matrix is equal to Affine.identity")
def test_a_mask_without_real_coordinates_is_taken_to_fit(tmp_path):
    write_maps(tmp_path, (1, 0, 0, 0, -1, 0))
    np.testing.assert_array_equal(labels_of(look(tmp_path)), TRUTHS)


def figure(kind, seed):
    random, label = np.random.default_rng(seed), np.zeros((100, 140), np.uint8)
    for x, y, radius, angle in random.integers((20, 20, 5, 0), (60, 60, 18, 180), (12 if kind == "lines" else 2, 4)):
        if kind == "lines":
            cv2.line(label, (x, y), (angle // 2, 5 * radius), 1, 2)
        else:
            cv2.ellipse(label, (x, y), (radius, 9), float(angle), 0, 360, 1, -1)
    return label


def write_runs(root, kind, order, size):
    truths, lines = [figure(kind, seed) for seed in range(7)], ["id,rle"]
    for seed, truth in enumerate(truths):
        save(root / f"{seed}.png", cv2.resize(image_of(truth, seed), size))
        edges = np.flatnonzero(np.diff(truth.ravel(order), prepend=0, append=0)) + 1
        edges[1::2] -= edges[::2]
        lines.append(f"{seed},{' '.join(map(str, edges))}")
    (root / "train.csv").write_text("\n".join(lines))
    return truths


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", ["ellipses", "lines"])
class TestRunLengths:
    def test_they_are_read_on_the_images_that_they_were_made_for(self, tmp_path, kind, order):
        truths = write_runs(tmp_path, kind, order, (140, 100))
        np.testing.assert_array_equal(labels_of(survey(tmp_path, [])), truths)

    @pytest.mark.parametrize("size", [(280, 200), (128, 128), (147, 105), (126, 90)])
    def test_they_are_refused_on_resized_images(self, tmp_path, kind, order, size):
        write_runs(tmp_path, kind, order, size)
        with pytest.raises(DataError, match="neither by columns nor by rows"):
            survey(tmp_path, [])

    def test_a_chosen_order_does_not_excuse_twice_the_size(self, tmp_path, kind, order):
        write_runs(tmp_path, kind, order, (280, 200))
        with pytest.raises(DataError, match="size at which they were labelled"):
            survey(tmp_path, [], Choices(read_as="rows"))


def write_via(root, shape):
    regions = [{"shape_attributes": shape, "region_attributes": {}}]
    for seed, truth in enumerate(TRUTHS):
        save(root / f"{seed}.png", image_of(truth, seed))
    write_json(root / "via.json", {seed: {"filename": f"{seed}.png", "regions": regions} for seed in range(3)})


@pytest.mark.parametrize(
    "shape",
    [
        {"name": "polygon", "all_points_x": [90, 120, 100], "all_points_y": [10, 10, 30]},
        {"name": "rect", "x": 10, "y": 40, "width": 20, "height": 40},
        {"name": "point", "cx": 100, "cy": 9},
    ],
)
def test_a_shape_that_lies_mostly_outside_its_image_is_refused(tmp_path, shape):
    write_via(tmp_path, shape)
    with pytest.raises(DataError, match=r"0\.png .* mostly outside its image of 72×48, as if that was resized"):
        survey(tmp_path, [])


@pytest.mark.parametrize(
    "shape",
    [
        {"name": "polygon", "all_points_x": [-9, 80, 80, -9], "all_points_y": [30, 30, 56, 56]},
        {"name": "circle", "cx": 72, "cy": 48, "r": 20},
    ],
)
def test_a_shape_may_reach_over_the_edge(tmp_path, shape):
    write_via(tmp_path, shape)
    assert labels_of(survey(tmp_path, []))[0][-1, -1] == 1
