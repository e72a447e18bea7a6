import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from recaffe.data.images import ImageFile, find_images, read_image
from recaffe.data.overlays import colourise, made_by_recaffe, write_label_png, write_picture
from recaffe.errors import DataError, FormatError
from tests.data.drawing import exif, image_of, label_of, save

RGB = image_of(label_of(0))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
def test_exif_orientation_is_applied_as_viewers_do(tmp_path, orientation, suffix):
    expected = ImageOps.exif_transpose(Image.open(save(tmp_path / "reference.png", RGB, exif=exif(orientation))))
    path = save(tmp_path / f"a{suffix}", RGB, exif=exif(orientation), lossless=True)
    np.testing.assert_array_equal(read_image(path)[..., ::-1], expected)
    assert ImageFile.read(path).size == expected.size[::-1]


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_16_bits_keep_their_low_byte(tmp_path, suffix, channels):
    deep = np.random.default_rng(0).integers(65536, size=(5, 7, channels), dtype=np.uint16)
    cv2.imwrite(tmp_path / f"a{suffix}", deep)
    image = read_image(tmp_path / f"a{suffix}")
    assert image.dtype == np.float32
    np.testing.assert_array_equal(np.round(image * 257), np.broadcast_to(deep, (5, 7, 3)))


def test_floats_from_0_to_1_are_scaled_and_others_refused(tmp_path):
    np.testing.assert_array_equal(read_image(save(tmp_path / "a.tif", np.full((2, 2), 0.5, np.float32))), 127.5)
    with pytest.raises(DataError, match="floats from 300"):
        read_image(save(tmp_path / "b.tif", np.full((2, 2), 300, np.float32)))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tif", ".webp"])
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.95])
def test_a_cut_file_is_refused(tmp_path, suffix, share):
    path = save(tmp_path / f"a{suffix}", RGB)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(FormatError, match=f"a{suffix}"):
        read_image(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [25_000, 1_000_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    content = save(tmp_path / "a.png", RGB).read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    (tmp_path / "a.png").write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(DataError, match="limit"):
        read_image(tmp_path / "a.png")


def test_finding_images_passes_over_strays_loops_and_workspaces(tmp_path):
    for name in ["b.JPG", "a/c d.png", "._b.JPG", ".git/e.png", "__MACOSX/b.JPG", "f.txt", "w/dvc.yaml", "w/x/g.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == [tmp_path / "a/c d.png", tmp_path / "b.JPG"]


@pytest.mark.parametrize(("classes", "mode"), [(2, "P"), (255, "P"), (300, "I;16")])
def test_a_label_png_holds_class_indices(tmp_path, classes, mode):
    label, palette = np.arange(classes)[None], [(index % 256, 1, 2) for index in range(classes)]
    write_label_png(tmp_path / "a.png", label, palette)
    picture = Image.open(tmp_path / "a.png")
    assert picture.mode == mode
    np.testing.assert_array_equal(picture, label)
    if mode == "P":
        np.testing.assert_array_equal(picture.convert("RGB"), colourise(label, palette))


def test_our_pictures_are_told_from_all_other_files(tmp_path):
    write_label_png(tmp_path / "our label.png", np.zeros((2, 2)), [(0, 0, 0)])
    write_label_png(tmp_path / "our deep label.png", np.zeros((2, 2)), [(0, 0, 0)] * 300)
    for suffix in ".png", ".jpg":
        write_picture(tmp_path / f"our picture{suffix}", RGB)
        save(tmp_path / f"their picture{suffix}", RGB)
    (tmp_path / "empty.png").touch()
    for path in [*tmp_path.iterdir(), tmp_path / "missing.png", tmp_path]:
        assert made_by_recaffe(path) == path.name.startswith("our"), path
