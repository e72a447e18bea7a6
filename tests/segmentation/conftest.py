import pytest

from recaffe.data.config import DatasetConfig, ShapesConfig
from recaffe.data.store.conversion import convert_dataset
from recaffe.data.store.mean import write_dataset_mean
from tests.segmentation import bands, small


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """Converted, with its mean in the same folder."""
    folder = tmp_path_factory.mktemp("shapes")
    convert_dataset(DatasetConfig(name="shapes", layout="shapes", shapes=ShapesConfig(12, 3)), folder)
    write_dataset_mean(folder, folder)
    return folder


@pytest.fixture(scope="session")
def start(dataset, tmp_path_factory):
    return small.prepared(dataset, tmp_path_factory.mktemp("surgery") / "start")


@pytest.fixture(scope="session")
def model(dataset, start, tmp_path_factory):
    recipe = small.recipe(max_iter=60, test_interval=0, snapshot=0)
    recipe.loss.class_balance = 1  # So that even this short run predicts several classes.
    return small.trained(recipe, dataset, start, tmp_path_factory.mktemp("train"))


@pytest.fixture(scope="session")
def band_dataset(tmp_path_factory):
    return bands.converted(tmp_path_factory.mktemp("bands"))


@pytest.fixture(scope="session")
def band_model(band_dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("band model")
    recipe = small.recipe(max_iter=300, test_interval=0, snapshot=0)
    return small.trained(recipe, band_dataset, small.prepared(band_dataset, folder / "start"), folder)
