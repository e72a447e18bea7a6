import pytest
import torch

from tests.segmentation.conftest import dataset, model, start  # noqa: F401


@pytest.fixture
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch.device("cuda", 0)
