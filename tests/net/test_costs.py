import pytest

from recaffe.net.costs import is_heavy_on_single_images
from recaffe.net.network import outline
from recaffe.segmentation.models import architectures


@pytest.mark.parametrize(
    ("definition", "shape", "expected"),
    [
        (architectures.fcn(21, 8), [1, 3, 281, 500], True),
        (architectures.fcn(21, 32), [1, 3, 500, 500], True),
        (architectures.fcn(21, 8), [2, 3, 500, 500], False),
        (architectures.resnet(21, 50, 64), [1, 3, 500, 500], False),
        (architectures.tiny(21, 16), [1, 3, 500, 500], False),
    ],
    ids=["fcn8s", "fcn32s", "batch of two", "resnet50", "tiny"],
)
def test_only_heavy_nets_on_single_images_give_up_their_kernels(definition, shape, expected):
    definition.layer[0].input_param.shape[0].dim[:] = shape
    assert is_heavy_on_single_images(outline(definition)) == expected
