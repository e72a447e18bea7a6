"""Deep, many-banded and partly empty images, from their files to the records."""

import numpy as np
import pytest
import tifffile

from recaffe.errors import ConfigError, DataError
from tests.data.drawing import converted, image_of, label_of, labels_of, look, save, stored, table_of

rasterio = pytest.importorskip("rasterio")

TRUTHS = np.array([label_of(seed) for seed in range(5)])


def noise(bands, high, dtype=np.uint16):
    return np.random.default_rng(0).uniform(0, high, (5, 48, 72, bands)).astype(dtype)


def geotiff(path, array, west=0, **options):
    path.parent.mkdir(exist_ok=True)
    array = np.atleast_3d(array)
    height, width, count = array.shape
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(1, 0, west, 0, -1, 5000)}
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=array.dtype, **place, **options) as file:
        file.write(array.transpose(2, 0, 1))


def write(root, images, masks=TRUTHS, mask_nodata=None, **options):
    for seed, (image, mask) in enumerate(zip(images, masks, strict=True)):
        geotiff(root / f"images/{seed}.tif", image, 1000 * seed, **options)
        geotiff(root / f"masks/{seed}.tif", mask, 1000 * seed, nodata=mask_nodata)


def records(root, **choices):
    dataset = converted(look(root, **choices), root / "out")
    images, labels = zip(*stored(dataset).values(), strict=True)
    return dataset.bands, np.array(images), np.array(labels)


@pytest.mark.parametrize(
    ("count", "high", "dtype", "options"),
    [
        (3, 4095, np.uint16, {"interleave": "band"}),
        (13, 9000, np.int16, {"compress": "zstd", "tiled": True}),
        (5, 0.6, np.float32, {"compress": "deflate", "predictor": 3}),
        (2, 3e5, np.float64, {}),
    ],
)
def test_each_band_is_stored_over_its_own_range(tmp_path, capfd, count, high, dtype, options):
    write(tmp_path, images := (noise(count, high, float) * np.linspace(1, 0.1, count)).astype(dtype), **options)
    bands, found, _ = records(tmp_path)
    low, top = np.array(bands.ranges).T
    np.testing.assert_allclose(top, high * np.linspace(1, 0.1, count), rtol=0.1)
    order = [2, 1, 0, *range(3, count)] if count > 2 else [0, 1]
    np.testing.assert_allclose(found, (255 * (images - low) / (top - low))[..., order], atol=1e-3)
    assert capfd.readouterr() == ("", "")


def test_bands_are_picked_and_ordered_over_a_given_range(tmp_path):
    write(tmp_path, images := noise(6, 2000))
    _, found, _ = records(tmp_path, bands=[4, 3, 2, 6], ranges=[[0, 2550]])
    np.testing.assert_allclose(found, images[..., [1, 2, 3, 5]] / 10, atol=1e-4)
    with pytest.raises(ConfigError, match=r"names band 7, but .* has 6"):
        look(tmp_path, bands=[7])


@pytest.mark.parametrize("is_infrared", [True, False])
def test_a_fourth_band_that_is_called_alpha_is_judged_by_its_values(tmp_path, is_infrared):
    images = noise(4, 255, np.uint8)
    if not is_infrared:
        images[..., 3] = np.where(np.arange(72) < 5, 0, 255)
    write(tmp_path, images, photometric="rgb", alpha="yes")
    _, found, labels = records(tmp_path)
    np.testing.assert_array_equal(found[:, :, 5:], images[:, :, 5:, [2, 1, 0, 3][: 3 + is_infrared]])
    assert (labels[:, :, :5] == 255).all() != is_infrared


def test_hot_pixels_do_not_make_the_rest_faint(tmp_path):
    images = noise(1, 1000)
    images[:, 7, 9] = 65535
    write(tmp_path, images)
    assert records(tmp_path)[0].ranges == [[0, 2000]]


@pytest.mark.parametrize("nodata", [-9999, np.nan, np.finfo(np.float32).min])
def test_an_images_nodata_is_ignored_and_in_no_range(tmp_path, nodata):
    images = noise(2, 1, np.float32)
    images[:, :9] = nodata
    write(tmp_path, images, nodata=nodata)
    bands, found, labels = records(tmp_path)
    assert bands.ranges == [[0, 1]] * 2 and not found[:, :9].any() and (labels[:, :9] == 255).all()
    np.testing.assert_array_equal(labels[:, 9:], TRUTHS[:, 9:])


def test_nodata_without_its_tag_is_refused(tmp_path):
    images = noise(1, 1, np.float32)
    images[3, :9] = -9999
    write(tmp_path, images)
    with pytest.raises(DataError, match=r"3\.tif holds -9999.*--range"):
        look(tmp_path)


def test_a_masks_nodata_is_ignored_also_under_a_table_that_joined_it_with_a_class(tmp_path):
    masks = (TRUTHS > 0).astype(np.uint8)
    masks[0], masks[1, :9] = 255 * (masks[0] > 0), 255
    write(tmp_path, noise(3, 255, np.uint8), masks, mask_nodata=255)
    found = look(tmp_path)
    assert table_of(found) == ([[0], [1]], ["nodata"])
    np.testing.assert_array_equal(labels_of(found), masks)
    found.config.classes[1].values, found.config.ignore = [1, 255], []
    np.testing.assert_array_equal(labels_of(found), masks)


def test_a_background_that_is_tagged_as_nodata_stays_beside_one_class(tmp_path):
    write(tmp_path, noise(3, 255, np.uint8), (TRUTHS > 0).astype(np.uint8), mask_nodata=0)
    np.testing.assert_array_equal(records(tmp_path)[2], TRUTHS > 0)


def test_a_mask_means_its_stored_numbers_under_an_inverting_table(tmp_path):
    write(tmp_path, noise(3, 255, np.uint8))
    for seed, truth in enumerate(TRUTHS):
        tifffile.imwrite(tmp_path / f"masks/{seed}.tif", np.uint8(255) * (truth > 0), photometric="miniswhite")
    np.testing.assert_array_equal(records(tmp_path)[2], TRUTHS > 0)


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (lambda image: image * np.uint16(16), r"at most 4\d\d\d.*2\.tif.*--range"),
        (lambda image: (image / 4095).astype(np.float32), "one scale"),
        (lambda image: (image // 16).astype(np.uint8), r"2\.tif has 8 bits.*uint16"),
        (lambda image: np.dstack([image, image]), r"2\.tif has 6 bands"),
    ],
)
def test_an_image_on_another_scale_does_not_pass(tmp_path, odd, message):
    images = list(noise(3, 4095))
    images[2] = odd(images[2])
    write(tmp_path, images)
    with pytest.raises(DataError, match=message):
        look(tmp_path)


def test_a_photograph_of_16_bits_among_those_of_8_is_read_alike(tmp_path):
    images = [2 * image_of(truth, seed)[..., 0] // 2 + 100 for seed, truth in enumerate(TRUTHS)]
    for seed, truth in enumerate(TRUTHS):
        save(tmp_path / f"images/{seed}.png", images[seed] * np.uint16(257) if seed % 2 else images[seed])
        save(tmp_path / f"masks/{seed}.png", truth)
    assert "2 images are uint16 among 8-bit ones" in look(tmp_path).report
    bands, found, _ = records(tmp_path)
    assert bands is None
    np.testing.assert_array_equal(found[..., 1], images)


def test_a_given_range_that_clips_most_values_is_reported_and_one_that_clips_all_is_refused(tmp_path):
    write(tmp_path, noise(2, 1000) + 1000)
    assert "Warning" not in look(tmp_path, ranges=[[0, 1600]]).report
    converted(found := look(tmp_path, ranges=[[0, 2000], [0, 1200]]), tmp_path / "out")
    assert "80% of the values of band 2 lie outside its range, 0 to 1200" in (tmp_path / "out/audit.txt").read_text()
    found.config.ranges = [[0, 255]]
    with pytest.raises(ConfigError, match=r"100% of the values of band 1 .* Most lie from 10\d\d"):
        labels_of(found)


@pytest.mark.parametrize("writer", ["gdal", "ome", "imagej"])
def test_bands_that_one_file_names_in_another_order_are_refused(tmp_path, writer):
    def name_bands(seed, names):
        path = tmp_path / f"images/{seed}.tif"
        if writer == "gdal":
            with rasterio.open(path, "r+") as file:
                file.descriptions = names
        else:
            metadata = {"axes": "CYX"} | ({"Channel": {"Name": names}} if writer == "ome" else {"Labels": names})
            planes = images[seed].transpose(2, 0, 1)
            tifffile.imwrite(path, planes, photometric="minisblack", metadata=metadata, **{writer: True})

    write(tmp_path, images := noise(3, 4000))
    for seed in range(4):
        name_bands(seed, ["DAPI", "GFP", "RFP"])
    assert "names its bands: 1 DAPI, 2 GFP, 3 RFP" in look(tmp_path).report
    name_bands(3, ["RFP", "GFP", "DAPI"])
    with pytest.raises(DataError, match=r'"RFP" is band 3 of .*0\.tif, but band 1 of .*3\.tif'):
        look(tmp_path)
    assert look(tmp_path, bands=[2]).config.bands == [2]


def test_jpeg_2000_with_many_bands_is_named(tmp_path):
    write(tmp_path, noise(5, 4000))
    (tmp_path / "images/0.tif").unlink()
    options = {"width": 72, "height": 48, "count": 5, "dtype": "uint16", "transform": rasterio.Affine.scale(2, -2)}
    with rasterio.open(tmp_path / "images/0.jp2", "w", "JP2OpenJPEG", **options) as file:
        file.write(noise(5, 4000)[0].transpose(2, 0, 1))
    with pytest.raises(DataError, match=r"0\.jp2 is JPEG 2000 .* Convert it to TIFF"):
        look(tmp_path)
