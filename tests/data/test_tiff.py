"""TIFFs from the programs that people's files come from."""

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from rasterio.enums import ColorInterp

from recaffe.data.channels import read_channels
from recaffe.data.images import Joined, open_image, open_pages, read_image
from recaffe.data.images.geo import footprint
from recaffe.data.inputs import Bands
from recaffe.errors import DataError, FormatError
from tests.data.drawing import COLOURS, exif, save, with_palette
from tests.data.geotiffs import write_geotiff

SIZE = 70, 90
TILED = {"tiled": True, "blockxsize": 32, "blockysize": 16}
WINDOWS = [np.s_[:, :], np.s_[5:41, 17:66], np.s_[64:, 80:], np.s_[16:32, :], np.s_[3:4, 89:200]]
HOLE = np.zeros(SIZE, bool)
HOLE[16:40, :50] = True


def drawn(*shape, dtype=np.uint8):
    values = np.random.default_rng(0).integers(1, 256 if dtype == np.uint8 else 4000, shape)
    return values.astype(dtype)


def assert_holds(image, expected):
    expected = np.atleast_3d(expected)
    assert (*image.size, image.band_count, image.dtype) == (*expected.shape, expected.dtype)
    for window in WINDOWS:
        np.testing.assert_array_equal(image.bands(window), expected[window], strict=True)


def assert_lacks(image, hole):
    for window in WINDOWS:
        np.testing.assert_array_equal(image.missing(image.bands(window), window), hole[window])


@pytest.mark.parametrize(("count", "dtype"), [(1, np.uint8), (3, np.uint16), (5, np.int16), (13, np.float32)])
@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"endianness": "big"},
        TILED,
        {"compress": "lzw", "predictor": 2, "blockysize": 8},
        {"compress": "deflate", "bigtiff": "yes", "endianness": "big"},
        {"compress": "zstd", **TILED},
        {"compress": "packbits"},
    ],
    ids=str,
)
def test_gdals_layouts_give_their_bands_in_any_window(count, dtype, interleave, options, tmp_path):
    values = drawn(*SIZE, count, dtype=dtype)
    assert_holds(open_image(write_geotiff(tmp_path / "a.tif", values, interleave=interleave, **options)), values)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [(np.float32, {"compress": "deflate", "predictor": 3}), (np.float64, {}), (np.uint16, {"nbits": 12})],
)
def test_rarer_kinds_of_number_keep_their_values(dtype, options, tmp_path):
    values = drawn(*SIZE, 2, dtype=dtype)
    assert_holds(open_image(write_geotiff(tmp_path / "a.tif", values, **options)), values)


@pytest.mark.parametrize("options", [{}, TILED, {"photometric": "ycbcr", **TILED}, {"interleave": "band"}], ids=str)
def test_jpeg_gives_the_colours_that_gdal_reads(options, tmp_path):
    smooth = np.dstack([*np.mgrid[:70, :90], np.full(SIZE, 200)]).astype(np.uint8)
    image = open_image(write_geotiff(tmp_path / "a.tif", smooth, compress="jpeg", **options))
    with rasterio.open(tmp_path / "a.tif") as file:
        assert np.abs(image.bands().astype(int) - file.read().transpose(1, 2, 0)).max() <= 3
    assert_holds(image, image.bands())


@pytest.mark.parametrize("compression", [None, "tiff_lzw", "tiff_adobe_deflate", "jpeg"])
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK", "YCbCr"])
def test_pillows_photographs_look_as_pillow_shows_them(mode, compression, tmp_path):
    smooth = Image.fromarray(np.dstack([*np.mgrid[:70, :90], np.full(SIZE, 200)]).astype(np.uint8))
    path = save(tmp_path / "a.tif", smooth.convert(mode), compression=compression)
    assert np.abs(read_image(path)[..., ::-1].astype(int) - smooth.convert(mode).convert("RGB")).max() <= 6


@pytest.mark.parametrize("compression", [None, "group4"])
def test_one_bit_becomes_black_and_white(compression, tmp_path):
    assert_holds(open_image(save(tmp_path / "a.tif", HOLE, compression=compression)), HOLE * np.uint8(255))


def test_white_is_zero_inverts_an_image_but_not_its_numbers(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", drawn(*SIZE), photometric="miniswhite")
    image = open_image(tmp_path / "a.tif")
    assert_holds(image, 255 - drawn(*SIZE))
    np.testing.assert_array_equal(image.numbers()[..., 0], drawn(*SIZE))


def test_a_palette_colours_an_image_but_not_its_numbers(tmp_path):
    indices = drawn(*SIZE) % 4
    image = open_image(save(tmp_path / "a.tif", with_palette(indices)))
    assert_holds(image, COLOURS[indices])
    np.testing.assert_array_equal(image.numbers()[..., 0], indices)


def test_alpha_is_no_band_and_does_not_darken_the_colours(tmp_path):
    values = drawn(*SIZE, 4)
    values[HOLE, 3] = 0
    image = open_image(save(tmp_path / "a.tif", values))
    assert image.data_bands == [0, 1, 2]
    assert_lacks(image, HOLE)
    np.testing.assert_array_equal(image.pixels(), values[..., 2::-1])


def test_infrared_that_gdal_calls_alpha_is_data_once_it_is_picked(tmp_path):
    values = drawn(*SIZE, 4)
    values[HOLE, 3] = 0
    image = open_image(write_geotiff(tmp_path / "a.tif", values))
    channels, missing = read_channels(image, Bands(4, [1, 2, 3, 4], [[0, 255]] * 4, False))
    assert (image.alpha, missing) == (3, None)
    np.testing.assert_array_equal(channels, values[..., [2, 1, 0, 3]])


def test_colours_are_where_gdal_names_them(tmp_path):
    def name(file):
        file.colorinterp = [ColorInterp.blue, ColorInterp.green, ColorInterp.red, ColorInterp.undefined]

    assert open_image(write_geotiff(tmp_path / "a.tif", drawn(*SIZE, 4, dtype=np.uint16), name)).colours == (2, 1, 0)


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [(np.uint8, 0), (np.uint16, 65535), (np.int16, -9999), (np.float32, np.nan), (np.float32, -3.4028234e38)],
)
@pytest.mark.parametrize("options", [{}, {"sparse_ok": True, **TILED}], ids=["strips", "sparse"])
def test_a_pixel_is_missing_when_every_band_is_nodata(dtype, nodata, options, tmp_path):
    values = drawn(*SIZE, 3, dtype=dtype)
    values[HOLE] = values[60, 60, 0] = nodata
    image = open_image(write_geotiff(tmp_path / "a.tif", values, nodata=nodata, **options))
    assert_lacks(image, HOLE)
    channels, _ = read_channels(image, Bands(3, [1, 2, 3], [[0, 4000]] * 3, True))
    assert np.isfinite(channels).all() and not channels[HOLE].any()


def test_joined_files_lack_what_all_of_them_lack(tmp_path):
    first, second = drawn(2, *SIZE, dtype=np.uint16)
    first[HOLE] = first[-1] = second[HOLE] = 0
    parts = [open_image(write_geotiff(tmp_path / f"{n}.tif", part, nodata=0)) for n, part in enumerate([first, second])]
    assert_holds(Joined(parts), np.dstack([first, second]))
    assert_lacks(Joined(parts), HOLE)


@pytest.mark.parametrize("options", [{}, TILED, {"compress": "deflate", **TILED}], ids=str)
def test_gdals_mask_and_overviews_are_no_pages(options, tmp_path):
    def add(file):
        file.write_mask(~HOLE)
        file.build_overviews([2, 4])

    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
        image = open_image(write_geotiff(tmp_path / "a.tif", drawn(*SIZE, 3), add, **options))
    assert_holds(image, drawn(*SIZE, 3))
    assert_lacks(image, HOLE)


def test_a_cloud_optimised_file_is_one_image_in_its_place(tmp_path):
    values = drawn(300, 280, 5, dtype=np.uint16)
    image = open_image(write_geotiff(tmp_path / "a.tif", values, driver="COG", blocksize=128))
    assert_holds(image, values)
    assert footprint(image, np.s_[10:30, 100:]) == (500_050, 4_599_985, 500_140, 4_599_995)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    ("kind", "axes"),
    [
        *(("imagej", axes) for axes in ("CYX", "ZYX", "ZCYX", "TZCYX")),
        *(("ome", axes) for axes in ("CYX", "CZYX", "TCYX")),
    ],
)
def test_channels_are_bands_and_other_axes_are_images(kind, axes, compression, tmp_path):
    values = drawn(*({"T": 2, "Z": 3, "C": 5, "Y": 70, "X": 90}[axis] for axis in axes), dtype=np.uint16)
    options = {kind: True, "metadata": {"axes": axes}, "compression": compression}
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="minisblack", **options)
    last = np.moveaxis(values, axes.index("C"), -1) if "C" in axes else values[..., None]
    for image, expected in zip(open_pages(tmp_path / "a.tif"), last.reshape(-1, *last.shape[-3:]), strict=True):
        assert_holds(image, expected)


def test_an_array_saved_with_its_bands_last_is_one_image(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", drawn(*SIZE, 7, dtype=np.uint16), photometric="minisblack")
    assert_holds(open_image(tmp_path / "a.tif"), drawn(*SIZE, 7, dtype=np.uint16))


@pytest.mark.parametrize("sizes", [[SIZE] * 3, [SIZE, (35, 45), SIZE]])
def test_pillows_pages_are_images_in_their_order(sizes, tmp_path):
    pages = [drawn(*size) // (number + 1) for number, size in enumerate(sizes)]
    path = save(tmp_path / "a.tif", pages[0], save_all=True, append_images=list(map(Image.fromarray, pages[1:])))
    np.testing.assert_equal([image.bands()[..., 0] for image in open_pages(path)], pages)
    with pytest.raises(DataError, match="stack of 3 pages"):
        open_image(path)


def test_windows_are_of_the_upright_image(tmp_path):
    assert_holds(open_image(save(tmp_path / "a.tif", drawn(90, 70), exif=exif(6))), np.rot90(drawn(90, 70), -1))


WRITERS = {
    "raw": lambda path: write_geotiff(path, drawn(*SIZE, 5)),
    "tiles": lambda path: write_geotiff(path, drawn(*SIZE, 5), compress="zstd", **TILED),
    "jpeg": lambda path: write_geotiff(path, drawn(*SIZE, 3), compress="jpeg"),
    "stack": lambda path: tifffile.imwrite(path, drawn(5, *SIZE), compression="lzw"),
    "imagej": lambda path: tifffile.imwrite(path, drawn(5, *SIZE), imagej=True),
    "ome": lambda path: tifffile.imwrite(path, drawn(5, *SIZE), ome=True),
    "pillow": lambda path: save(path, drawn(*SIZE), save_all=True, append_images=[Image.fromarray(drawn(*SIZE))] * 4),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("share", [0.001, 0.1, 0.3, 0.5, 0.8])
def test_a_cut_file_is_refused_without_the_librarys_remarks(writer, share, tmp_path, capfd, caplog, recwarn):
    WRITERS[writer](path := tmp_path / "a.tif")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(FormatError, match=r"a\.tif is a damaged"):
        [image.bands() for image in open_pages(path)]
    assert (capfd.readouterr().err, caplog.text, recwarn.list) == ("", "", [])
