from pathlib import Path

import cv2
import numpy as np
import pytest

from recaffe.data.batches.augmentation import AugmentConfig, augmented
from recaffe.data.batches.cache import Cache
from recaffe.data.batches.prefetching import Prefetcher
from recaffe.data.batches.sampling import Sampler
from recaffe.data.inputs import InputDescription
from recaffe.errors import DataError

OUTSIDE = [9.0, 9.0, 9.0], 255
NO_CACHE = Cache(0, Path())
UNCHANGED = {"min_scale": 1, "max_scale": 1, "mirror": False, "jitter": 0, "rare_fraction": 0}


class Numbered:
    """Image i is all i. Only the last holds class 1, in one pixel."""

    class_pixels = (10**5, 1)
    images_with = (range(10), [9])

    def __len__(self):
        return 10

    def __getitem__(self, index):
        label = np.zeros((100, 120), np.uint8)
        label[3, 110] = index == 9
        return np.full((100, 120, 3), index, np.uint8), label


def test_whole_images_can_pass_unchanged():
    rng = np.random.default_rng(0)
    image, label = rng.random((31, 44, 3), np.float32), rng.integers(0, 999, (31, 44), np.uint16)
    np.testing.assert_equal(augmented(image, label, AugmentConfig(0, **UNCHANGED), rng, OUTSIDE), (image, label))


@pytest.mark.parametrize("seed", range(20))
def test_the_mask_follows_the_image(seed):
    """The image holds its own coordinates, so each pixel of a sample says where it came from."""
    rows, columns = np.mgrid[:60, :90]
    image, label = (
        np.dstack([rows, columns, np.ones_like(rows)]).astype(np.float32),
        (90 * rows + columns).astype(np.uint16),
    )
    config = AugmentConfig(seed % 3 * 40, rotation=180 * (seed % 2), stretch=0.3 * (seed > 9), jitter=0)
    image, label = augmented(image, label, config, np.random.default_rng(seed), ([0, 0, 0], 65535))
    inside = image[..., 2] > 0.999
    assert np.abs(image[inside][:, :2] - np.column_stack(np.divmod(label[inside], 90))).max() < 0.53
    assert (label[image[..., 2] == 0] == 65535).all()


@pytest.mark.parametrize(("key", "turns"), [("flip", [np.asarray, np.flipud]), ("quarter_turns", None)])
def test_flips_and_quarter_turns_move_whole_pixels(key, turns):
    label = np.arange(12, dtype=np.uint8).reshape(3, 4)
    image, config = np.dstack([label] * 3), AugmentConfig(0, **UNCHANGED, **{key: True})
    samples = [augmented(image, label, config, np.random.default_rng(seed), OUTSIDE) for seed in range(30)]
    assert all(np.array_equal(image[..., 0], label) for image, label in samples)
    expected = [turn(label) for turn in turns] if turns else [np.rot90(label, count) for count in range(4)]
    assert {str(label) for _, label in samples} == set(map(str, expected))


def test_crops_reach_every_edge_and_stay_inside():
    label = np.arange(12, dtype=np.uint8).reshape(3, 4)
    image, config = np.zeros((3, 4, 3), np.uint8), AugmentConfig(2, **UNCHANGED)
    corners = {
        int(augmented(image, label, config, np.random.default_rng(seed), OUTSIDE)[1][0, 0]) for seed in range(60)
    }
    assert corners == {0, 1, 2, 4, 5, 6}


def test_tint_scales_each_channel_on_its_own():
    image, config = np.full((2, 2, 3), 100, np.float32), AugmentConfig(0, tint=0.1, **UNCHANGED)
    rng, label = np.random.default_rng(0), np.zeros((2, 2), np.uint8)
    colours = np.array([augmented(image, label, config, rng, OUTSIDE)[0][0, 0] for _ in range(200)])
    assert 90 <= colours.min() < 91 and 109 < colours.max() <= 110
    assert np.abs(np.corrcoef(colours.T) - np.eye(3)).max() < 0.25


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("count", [2, 4, 5, 13, 200])
def test_all_bands_move_alike_and_each_has_its_own_outside(count, dtype):
    label = np.random.default_rng(0).integers(100, size=(30, 40), dtype=np.uint8)
    image, means = np.dstack([label] * count).astype(dtype), list(map(float, range(count)))
    config = AugmentConfig(64, rotation=30, jitter=0, blur=1)
    for seed in range(8):
        sample, moved = augmented(image, label, config, np.random.default_rng(seed), (means, 255), is_photograph=False)
        assert (sample.shape, sample.dtype) == ((64, 64, count), dtype)
        inside = cv2.erode(np.uint8(moved < 255), np.ones((11, 11), np.uint8), borderValue=0) > 0
        assert np.ptp(sample[inside], axis=1).max() <= 1
        assert np.abs(np.median(sample[moved == 255], axis=0) - means).max() < 0.01


@pytest.mark.parametrize("count", [2, 3, 5, 13])
def test_no_band_leaks_into_another(count):
    image = np.random.default_rng(0).integers(50, 150, (20, 20, count), np.uint8)
    other = np.dstack([255 - image[..., 0], image[..., 1:]])
    config, outside = AugmentConfig(16, jitter=0.4, tint=0.2, noise=5), ([0] * count, 255)
    for seed in range(8):
        first, second = (
            augmented(each, image[..., 0], config, np.random.default_rng(seed), outside, is_photograph=False)[0]
            for each in (image, other)
        )
        np.testing.assert_equal(first[..., 1:], second[..., 1:])
        assert (first[..., 0] != second[..., 0]).any()


def test_each_epoch_takes_every_image_once_in_a_new_order():
    images, _ = Sampler(
        Numbered(), AugmentConfig(8, **UNCHANGED), InputDescription(OUTSIDE[0]), OUTSIDE[1], NO_CACHE
    ).batch(1, range(20))
    first, second = images[:, 0, 0, 0].reshape(2, 10).tolist()
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second


def test_rare_sampling_finds_a_class_of_one_pixel():
    sampler = Sampler(
        Numbered(),
        AugmentConfig(16, **UNCHANGED | {"rare_fraction": 0.5}),
        InputDescription(OUTSIDE[0]),
        OUTSIDE[1],
        Cache(10**6, Path()),
    )
    assert 0.4 < (sampler.batch(1, range(300))[1] == 1).any((1, 2)).mean() < 0.6


def test_a_stray_class_does_not_take_over():
    class Many(Numbered):
        class_pixels, images_with = (10**9, 1), (range(1000), [9])

        def __len__(self):
            return 1000

        def __getitem__(self, index):
            return super().__getitem__(index if index == 9 else 0)

    sampler = Sampler(
        Many(),
        AugmentConfig(16, **UNCHANGED | {"rare_fraction": 1}),
        InputDescription(OUTSIDE[0]),
        OUTSIDE[1],
        NO_CACHE,
    )
    assert (sampler.batch(1, range(500))[1] == 1).any((1, 2)).mean() < 0.03


def test_a_failing_loader_raises_at_its_own_step_and_can_go_back():
    def make_batch(step):
        if step == 2:
            raise DataError("damaged")
        return step

    batches = Prefetcher(make_batch, workers=2)
    assert [batches[0], batches[1]] == [0, 1]
    with pytest.raises(DataError, match="damaged"):
        batches[2]
    assert [batches[7], batches[0]] == [7, 0]


@pytest.mark.parametrize("seed", range(20))
def test_many_bands_are_cropped_as_each_would_be_alone(seed):
    rng = np.random.default_rng(seed)
    image = cv2.blur(rng.uniform(0, 255, (*rng.integers(5, 90, 2), 7)).astype(np.float32), (3, 3))
    label = rng.integers(9, size=image.shape[:2], dtype=np.uint8)
    config = AugmentConfig(24, 0.4, 2, flip=True, quarter_turns=True, rotation=40, stretch=0.2, jitter=0)
    (together, labels), (alone, expected) = (
        augmented(each, label, config, np.random.default_rng(seed), ([9] * 7, 255), is_photograph=False)
        for each in (image, image[..., 4:])
    )
    np.testing.assert_allclose(together[..., 4:], alone, atol=0.01)
    np.testing.assert_equal(labels, expected)


def test_rare_sampling_draws_each_pixel_of_the_class_alike():
    label = np.zeros((6, 5), np.uint8)
    label[[0, 0, 0, 3, 5], [0, 2, 4, 1, 4]] = 1
    sampler = Sampler(Numbered(), AugmentConfig(), InputDescription(OUTSIDE[0]), OUTSIDE[1], NO_CACHE)
    rng = np.random.default_rng(0)
    pixels, counts = np.unique([sampler._pixel_of(1, 0, label, rng) for _ in range(2000)], axis=0, return_counts=True)
    assert pixels.tolist() == [[0, 0], [1, 3], [2, 0], [4, 0], [4, 5]]
    np.testing.assert_allclose(counts, 400, rtol=0.15)
    assert sampler._pixel_of(2, 0, label, rng) is None
