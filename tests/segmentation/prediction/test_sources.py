"""What `Segmenter.predict` takes, and what it refuses."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from recaffe.data.channels import read_channels
from recaffe.data.dataset import Dataset
from recaffe.data.images import ArrayImage, read_image
from recaffe.data.inputs import Bands
from recaffe.errors import DataError, FormatError
from recaffe.segmentation.prediction.segmenter import Segmenter
from tests.data.drawing import exif, save
from tests.data.geotiffs import write_geotiff
from tests.segmentation import bands

VALUES, TRUTH = bands.scene(2000, size=(50, 70))


@pytest.fixture
def image(dataset):
    return Dataset(dataset).splits["val"][0][0][:95, :90]


@pytest.fixture
def of_photos(model):
    return Segmenter.load(model, device="cpu")


@pytest.fixture
def of_bands(band_model):
    return Segmenter.load(band_model, device="cpu")


def taking(segmenter, described):
    return Segmenter(segmenter.net, replace(segmenter.card, bands=described))


@pytest.mark.parametrize("mode", Image.MODES)
def test_a_pil_image_of_any_mode_is_predicted_as_it_looks(mode, of_photos, image):
    colour = Image.fromarray(image[..., ::-1])
    if mode.startswith("I;16"):
        shown, order = colour.convert("L"), ">" if mode == "I;16B" else "<"
        picture = Image.frombytes(
            mode, colour.size, (np.asarray(shown) * np.uint16(257)).astype(f"{order}u2").tobytes()
        )
    else:
        picture = colour.convert("LA").convert(mode) if mode == "La" else colour.convert(mode)
        shown = picture.convert("LA") if mode == "La" else picture
    assert (of_photos.predict(picture) == of_photos.predict(np.asarray(shown.convert("RGB"))[..., ::-1])).mean() > 0.99


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_pil_image_is_turned_as_its_file_is(suffix, of_photos, image, tmp_path):
    path = save(tmp_path / f"a{suffix}", image, exif=exif(6))
    with Image.open(path) as picture:
        np.testing.assert_array_equal(of_photos.predict(picture), of_photos.predict(path))
    assert of_photos.predict(path).shape == (90, 95)


def test_a_pil_image_of_a_cut_file_is_refused(of_photos, image, tmp_path):
    path = save(tmp_path / "a.png", image)
    path.write_bytes(path.read_bytes()[:500])
    with Image.open(path) as picture, pytest.raises(FormatError, match="damaged"):
        of_photos.predict(picture)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.uint16, np.int64])
def test_an_array_from_0_to_255_may_have_any_type_and_be_black(dtype, of_photos, image):
    for pixels in image, 0 * image:
        np.testing.assert_array_equal(of_photos.predict(pixels.astype(dtype)), of_photos.predict(pixels))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x / 255, "Multiply them by 255"),
        (lambda x: x - 128.0, "no mean taken away"),
        (lambda x: x * np.uint16(257), "Scale them to that range"),
        (lambda x: x > 100, "holds bool"),
        (lambda x: np.where(x > 100, np.nan, x), "NaN"),
        (lambda x: x.transpose(2, 0, 1), "channels seem to come first"),
        (lambda x: np.dstack([x, x]), "95×90×6. Give height × width × 3"),
        (lambda x: x[None], "1×95×90×3"),
        (lambda x: x[:0], "0×90×3"),
        (lambda x: x.tolist(), "is a list"),
    ],
)
def test_what_is_plainly_no_photograph_is_refused(change, message, of_photos, image):
    with pytest.raises(DataError, match=message):
        of_photos.predict(change(image))


@pytest.mark.parametrize("name", ["deep.png", "deep.tif", "float.tif"])
def test_a_model_of_photographs_scales_a_deep_file_by_its_type(name, of_photos, image, tmp_path):
    cv2.imwrite(tmp_path / name, image * np.uint16(257) if "deep" in name else image / np.float32(255))
    assert (of_photos.predict(tmp_path / name) == of_photos.predict(image)).mean() > 0.999


def test_a_file_of_few_grey_levels_is_not_taken_for_floats_from_0_to_1(of_photos, image, tmp_path):
    cv2.imwrite(tmp_path / "a.png", image.astype(np.uint16))
    np.testing.assert_array_equal(
        of_photos.predict(tmp_path / "a.png"), of_photos.labels(read_image(tmp_path / "a.png"))
    )


def test_a_model_of_photographs_drops_no_band(of_photos, tmp_path):
    with pytest.raises(DataError, match=r"a\.tif has 5 bands \(red, green, blue, band 4, band 5\)"):
        of_photos.predict(write_geotiff(tmp_path / "a.tif", VALUES, photometric="rgb"))


def test_a_band_model_takes_arrays_as_the_file_has_them(of_bands, tmp_path):
    labels = of_bands.predict(write_geotiff(tmp_path / "a.tif", VALUES))
    assert (labels == TRUTH).mean() > 0.85
    for dtype in np.uint16, np.int32, np.float32:
        np.testing.assert_array_equal(of_bands.predict(VALUES.astype(dtype)), labels)
    np.testing.assert_array_equal(of_bands.labels(read_channels(ArrayImage(VALUES), bands.FIVE)[0]), labels)


@pytest.mark.parametrize("rows", [10, 50])
def test_nan_is_nodata_to_a_band_model(rows, of_bands):
    values = VALUES.astype(np.float32)
    values[:rows] = np.nan
    np.testing.assert_array_equal(of_bands.predict(values) == of_bands.ignore_label, np.isnan(values[..., 0]))


def test_a_model_of_one_band_takes_a_plane(of_photos):
    segmenter, plane = taking(of_photos, bands.first(1, is_deep=True)), VALUES[..., 0]
    np.testing.assert_array_equal(segmenter.predict(plane), segmenter.predict(plane[..., None]))
    np.testing.assert_array_equal(segmenter.predict(plane), segmenter.predict(Image.fromarray(plane)))


REFLECTANCE = Bands(5, [1, 2, 3, 4, 5], [[0, 0.4]] * 5, is_deep=True)


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize(
    ("described", "values", "message"),
    [
        (bands.FIVE, (VALUES >> 4).astype(np.uint8), "has 8 bits"),
        (bands.FIVE, VALUES / np.float32(10_000), "values from 0.1 to 0.2"),
        (REFLECTANCE, VALUES, "values from 1000 to 2999"),
        (bands.first(5), VALUES, "holds uint16 values"),
        (bands.FIVE, VALUES[..., :4], "4 bands .* takes 5|Give height × width × 5"),
    ],
)
def test_other_bands_or_units_are_refused(described, values, message, as_file, of_bands, tmp_path):
    with pytest.raises(DataError, match=message):
        taking(of_bands, described).predict(write_geotiff(tmp_path / "a.tif", values) if as_file else values)


@pytest.mark.parametrize("values", [0 * VALUES, np.zeros(VALUES.shape), VALUES // 100, VALUES * 5])
def test_a_dark_or_bright_image_is_not_in_other_units(values, of_bands):
    assert of_bands.predict(values).max() <= 1


def test_a_stack_gives_labels_for_each_page(of_photos, image, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([image, image[::-1]])[..., ::-1])
    np.testing.assert_array_equal(
        of_photos.predict(tmp_path / "a.tif"), list(map(of_photos.predict, [image, image[::-1]]))
    )


def test_a_masked_array_has_no_data_where_it_is_masked(of_bands, of_photos, image):
    for model, values in (of_bands, bands.scene(0)[0].astype(np.int16)), (of_photos, image.astype(np.int16)):
        values[:5] = -9999
        labels = model.predict(np.ma.masked_equal(values, -9999))
        assert (labels[:5] == 255).all() and (labels[5:] != 255).all()
