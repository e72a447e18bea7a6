import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from recaffe.data.batches import cache
from recaffe.data.batches.augmentation import AugmentConfig
from recaffe.data.batches.cache import Cache
from recaffe.data.batches.sampling import Sampler
from recaffe.data.inputs import InputDescription

MEGABYTE = 2**20


class Counted:
    """Four images, each of 4 MB at the side of 1024."""

    class_pixels, images_with = (100, 1), (range(4), range(4))

    def __init__(self, side=1024):
        self.side, self.decoded = side, Counter()
        self.image = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)

    def __len__(self):
        return 4

    def __getitem__(self, index):
        self.decoded[index] += 1
        image = self.image + np.uint8(40 * index)
        return image, (image[..., 0] > 250).astype(np.uint8)


def crops(split, megabytes, folder):
    sampler = Sampler(split, AugmentConfig(32), InputDescription([0] * 3), 255, Cache(megabytes * MEGABYTE, folder))
    return sampler.batch(1, range(24))


def test_large_images_beyond_the_memory_are_decoded_once_and_give_the_same_crops(tmp_path):
    np.testing.assert_equal(crops(split := Counted(), 5, tmp_path), crops(Counted(), 0, tmp_path))
    assert split.decoded == dict.fromkeys(range(4), 1)
    assert not list(tmp_path.iterdir())


def test_small_images_do_not_go_to_the_disk(tmp_path):
    crops(split := Counted(500), 1, tmp_path)
    assert sorted(split.decoded.values())[0] == 1 < sorted(split.decoded.values())[1]


@pytest.mark.parametrize(("free", "kept"), [(0, 0), (9, 1), (17, 2), (99, 4)])
def test_half_of_the_free_space_is_left(tmp_path, monkeypatch, free, kept):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free * MEGABYTE))
    crops(split := Counted(), 1, tmp_path)
    assert list(split.decoded.values()).count(1) == kept


def test_space_that_another_job_has_taken_counts(tmp_path, monkeypatch):
    usage, kept = SimpleNamespace(free=100 * MEGABYTE), Cache(MEGABYTE, tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    kept.offer(0, Counted()[0], is_worth_the_disk=True)
    usage.free = 52 * MEGABYTE
    kept.offer(1, Counted()[1], is_worth_the_disk=True)
    assert kept.get(0) is not None and kept.get(1) is None


def test_a_disk_that_refuses_changes_nothing(tmp_path, monkeypatch):
    def refuse(**_):
        raise PermissionError

    monkeypatch.setattr(cache.tempfile, "TemporaryFile", refuse)
    np.testing.assert_equal(crops(Counted(), 1, tmp_path), crops(Counted(), 0, tmp_path))
