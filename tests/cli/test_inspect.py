import numpy as np
import pytest

from recaffe.cli.main import main
from recaffe.data.config import DatasetConfig, ShapesConfig
from recaffe.data.images import read_image
from recaffe.data.store.conversion import convert_dataset
from recaffe.formats import schema
from recaffe.formats.blobs import write_blob
from recaffe.formats.weights import write_weights
from tests.data.drawing import label_of, write_pairs

NET = """
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: 2 dim: 4 dim: 9 dim: 9 } } }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 6 kernel_size: 3 group: 2 } }
layer { name: "fc" type: "InnerProduct" bottom: "conv" top: "fc" inner_product_param { num_output: 5 } }
"""


@pytest.fixture
def inspect(capsys):
    def run(*arguments, status=0):
        assert main(["inspect", *map(str, arguments)]) == status
        printed = capsys.readouterr()
        return " ".join((printed.out + printed.err).split())

    return run


def test_a_raw_dataset_gets_its_audit_and_a_sheet(tmp_path, inspect):
    write_pairs(tmp_path, [label_of(seed, 2) * 255 for seed in range(4)])
    (tmp_path / "masks/3.png").unlink()
    text = inspect("--images", tmp_path / "images", "--masks", tmp_path / "masks", "--sheet", tmp_path / "sheet.png")
    assert "foreground 255 8.33% 3" in text and "3.png has no mask" in text
    assert read_image(tmp_path / "sheet.png").std() > 10
    assert "Give a new file" in inspect(tmp_path, "--sheet", tmp_path / "images/0.png", status=1)


def test_a_converted_dataset_and_its_databases_are_described(tmp_path, inspect):
    convert_dataset(DatasetConfig(shapes=ShapesConfig(3, 1)), tmp_path)
    assert "Images: 3 in train, 1 in val" in inspect(tmp_path)
    assert "LMDB, 3 records Keys: 00000000_train-0000 to 00000002_train-0002" in inspect(tmp_path / "train/labels")


def test_a_mean_file_is_described(tmp_path, inspect):
    write_blob(tmp_path / "a.binaryproto", np.arange(4).reshape(2, 1, 2))
    assert "1×2×1×2, from 0 to 3 Channel means: 0.5, 2.5" in inspect(tmp_path / "a.binaryproto")


def test_a_net_has_shapes_parameters_and_operations(tmp_path, inspect):
    (tmp_path / "a.prototxt").write_text(NET)
    text = inspect(tmp_path / "a.prototxt")
    assert f"conv Convolution 2×6×7×7 {6 * 2 * 9 + 6} {2 * 6 * 49 * 2 * 9:,}" in text
    assert f"fc InnerProduct 2×5 {5 * 294 + 5:,} {2 * 5 * 294:,}" in text


def test_a_python_layer_is_not_imported(tmp_path, inspect):
    (tmp_path / "a.prototxt").write_text(
        'layer { name: "p" type: "Python" top: "x" python_param { module: "absent" } }'
    )
    assert "runs no code" in inspect(tmp_path / "a.prototxt")


def test_layers_before_a_python_layer_have_their_shapes(tmp_path, inspect):
    python = 'layer { name: "p" type: "Python" bottom: "fc" top: "x" python_param { module: "absent" } }'
    (tmp_path / "a.prototxt").write_text(NET + python + 'layer { name: "r" type: "ReLU" bottom: "x" top: "y" }')
    built, unbuilt = inspect(tmp_path / "a.prototxt").split("2 layers without shapes")
    assert "fc InnerProduct 2×5" in built and "p Python fc x r ReLU x y" in unbuilt


def test_a_caffemodel_shows_its_dead_weights(tmp_path, inspect):
    net = schema.NetParameter(layer=[{"name": "up"}])
    write_weights(tmp_path / "a.caffemodel", net, {"up": [np.zeros((2, 3), np.float32)]})
    assert "6 parameters layer shape values mean deviation up 2×3 6 0 0 all zero" in inspect(tmp_path / "a.caffemodel")


@pytest.mark.parametrize("name", ["a.caffemodel", "a.binaryproto", "a.prototxt", "a.json", "a.txt", "a.xyz"])
def test_a_web_page_under_any_name_is_refused(tmp_path, inspect, name):
    (tmp_path / name).write_text("<html>Not found</html>")
    assert name in inspect(tmp_path / name, status=1)


@pytest.mark.parametrize(
    ("name", "expected"), [("labelme-primitives", "octagon"), ("lmdb-small", "380 records"), ("voc-sample", "class_15")]
)
def test_public_folders_are_read(corpus, inspect, name, expected):
    assert expected in inspect(corpus / "datasets" / name)
