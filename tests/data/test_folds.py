import numpy as np
import pytest

from recaffe.data.config import DatasetConfig, ShapesConfig
from recaffe.data.dataset import Dataset
from recaffe.data.folds import deal, with_fold
from recaffe.data.store.conversion import convert_dataset
from recaffe.errors import ConfigError
from tests.data.drawing import converted, image_of, label_of, look, save, stored


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """Six sites of two images each, and a test set."""
    root = tmp_path_factory.mktemp("sites")
    for seed in range(14):
        name = f"{'test' if seed > 11 else 'train'}/site{seed // 2}_{seed}.png"
        save(root / "images" / name, image_of(label_of(seed), seed))
        save(root / "masks" / name, label_of(seed))
    return converted(look(root, group=r"site\d"), root / "out")


def test_each_image_is_held_out_once_with_its_group_and_test_stays_apart(sites):
    held_out, whole = [], stored(sites)
    for fold in range(3):
        folded = with_fold(sites, 3, fold)
        train, val = folded.splits["train"], folded.splits["val"]
        assert len(val) == 4 and {name[:11] for name in train.names}.isdisjoint(name[:11] for name in val.names)
        assert folded.splits["test"] is sites.splits["test"]
        np.testing.assert_equal(stored(folded), whole)
        labels = np.array([train.label(index) for index in range(len(train))])
        assert train.class_pixels == np.bincount(labels.ravel()).tolist()
        held_out += val.names
    assert sorted(held_out) == sorted(sites.splits["train"].names + sites.splits["val"].names)


def test_a_fold_knows_which_images_hold_each_class(tmp_path):
    convert_dataset(DatasetConfig(shapes=ShapesConfig(9, 3)), tmp_path)
    train = with_fold(Dataset(tmp_path), 4, 1).splits["train"]
    assert train.images_with == [[i for i in range(len(train)) if label in train.label(i)] for label in range(5)]


def test_more_folds_than_groups_are_refused(sites):
    with pytest.raises(ConfigError, match=r"folds is 7, but .* only 6 groups"):
        with_fold(sites, 7, 0)


@pytest.mark.parametrize("seed", range(20))
def test_folds_are_of_like_size_and_share_out_a_rare_class(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(60), rng.integers(1, 6, 60))
    holds = rng.random((len(groups), 4)) < [1, 0.5, 0.3, 0]
    holds[np.searchsorted(groups, rng.choice(60, 5, replace=False)), 3] = True
    folds = deal(groups, holds, 5)[groups]
    assert np.ptp(np.bincount(folds)) <= 0.2 * len(groups) / 5
    assert sorted(folds[holds[:, 3]]) == list(range(5))


def test_no_fold_is_empty_beside_one_huge_group():
    groups = np.r_[np.zeros(100, int), 1, 2]
    assert sorted(deal(groups, np.ones((102, 2), bool), 3)) == [0, 1, 2]
