"""Other people's nets and models, beside a live Caffe."""

import pytest
import torch

from recaffe.errors import RecaffeError
from recaffe.formats.prototxt import read_net, read_solver
from recaffe.layers.layer import Context
from recaffe.layers.registry import LAYER_TYPES
from recaffe.net.definition import read_definition
from recaffe.net.graph import Value
from recaffe.net.loading import load_weights
from recaffe.net.network import Network, outline
from tests.parity.harness import ask_caffe, assert_close
from tests.parity.values import values

NEED_FILES = {"Data", "HDF5Data", "ImageData", "WindowData", "Python", "ImageLabelmapData"}


def nets_in(folder):
    return [path for path in sorted(folder.rglob("*.prototxt")) if "solver" not in path.name]


def needs_no_files(path):
    types = {layer.type for layer in read_net(path).layer}
    return not types & NEED_FILES and types <= LAYER_TYPES.keys()


def test_every_file_parses(corpus):
    for path in (corpus / "nets").rglob("*.prototxt"):
        assert read_solver(path).base_lr if "solver" in path.name else read_net(path).layer


def test_nets_have_caffes_layers_and_shapes(corpus, real_caffe, tmp_path):
    paths = list(filter(needs_no_files, nets_in(corpus / "nets")))
    answers = ask_caffe(real_caffe, tmp_path, [{"net": str(path), "passes": 0} for path in paths])
    for path, theirs in zip(paths, answers, strict=True):
        net = Network(read_net(path), context=Context(device=torch.device("meta")))
        assert [layer.name for layer in net.layers] == theirs.pop("layers").tolist(), path
        assert net.outputs == theirs.pop("outputs").tolist(), path
        shapes = {f"shape {name}": list(net.shapes[value]) for name, value in net.values.items()}
        assert shapes == {name: shape.tolist() for name, shape in theirs.items()}, path


@torch.no_grad()
def test_models_match_caffe_in_every_blob(corpus, real_caffe, tmp_path):
    pairs = [
        (path, weights)
        for path in filter(needs_no_files, nets_in(corpus / "models"))
        for weights in sorted(path.parent.glob("*.caffemodel*"))
    ]
    assert {path.parent for path, _ in pairs} == set((corpus / "models").iterdir())
    answers = ask_caffe(real_caffe, tmp_path, [{"net": str(path), "weights": str(weights)} for path, weights in pairs])
    for (path, weights), theirs in zip(pairs, answers, strict=True):
        for fast in False, True:
            net = Network(read_net(path), fast=fast)
            load_weights(net, weights)
            given = {name: torch.tensor(values("image.0", net.shapes[Value(name)])) for name in net.inputs}
            for names in net.values, net.outputs:
                for name, top in net(given, names).items():
                    assert_close(f"{name} of {weights.name}", top, theirs[f"0 {name}"])


def test_a_binary_definition_equals_its_text(corpus):
    for path in (corpus / "models").rglob("*.protobin"):
        assert Network(read_net(path)).shapes == Network(read_net(path.with_suffix(""))).shapes


def test_the_zoo_builds_but_for_three_nets_whose_last_layers_we_lack(corpus):
    last_blobs = {"crf-rnn": "coarse", "mobilenet-yolov3": "conv20", "textboxes": "mbox_conf_flatten"}
    for path in nets_in(corpus / "zoo"):
        if until := last_blobs.get(path.parent.name):
            with pytest.raises(RecaffeError):
                outline(read_definition(path))
            assert until in outline(read_definition(path, [until])).outputs
        elif "deeplab" not in path.parent.name:  # It reads its author's files.
            assert outline(read_definition(path)).layers
