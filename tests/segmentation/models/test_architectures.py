import pytest
import torch

from recaffe.formats.prototxt import read_net
from recaffe.net.interpolation import interpolate
from recaffe.net.network import Network, outline
from recaffe.segmentation.models import architectures

NETS = {
    "fcn32s": lambda: architectures.fcn(21, 32),
    "fcn16s": lambda: architectures.fcn(21, 16),
    "fcn8s": lambda: architectures.fcn(21, 8),
    "fcn8s-atonce": lambda: architectures.fcn(21, 8, architectures.PAPER_SKIP_SCALES),
    "resnet18": lambda: architectures.resnet(21, 18, 64),
    "resnet50": lambda: architectures.resnet(21, 50, 64),
    "tiny": lambda: architectures.tiny(21, 32),
}


@pytest.mark.parametrize(("name", "offsets"), [("fcn32s", [19]), ("fcn16s", [5, 27]), ("fcn8s", [5, 9, 31])])
def test_crop_offsets_are_the_papers(name, offsets):
    assert [offset for layer in NETS[name]().layer for offset in layer.crop_param.offset] == offsets


@pytest.mark.parametrize("name", ["fcn32s", "fcn16s", "fcn8s", "fcn8s-atonce"])
def test_fcn_has_the_references_names_shapes_and_multipliers(name, corpus):
    def facts(net):
        blobs = {value.blob: shape for value, shape in net.shapes.items() if "_split_" not in value.blob}
        params = {
            layer.name: [(blob.shape, blob.lr_mult) for blob in layer.blobs] for layer in net.layers if layer.blobs
        }
        return blobs, params

    ours, reference = NETS[name](), read_net(corpus / f"nets/fcn/voc-{name}/val.prototxt")
    reference.layer[0].CopyFrom(ours.layer[0])
    del reference.layer[-1]
    assert facts(outline(ours)) == facts(outline(reference))


@pytest.mark.parametrize("name", NETS)
def test_scores_have_the_inputs_size_whatever_it_is(name):
    net = outline(NETS[name]())
    for height, width in zip(range(2, 70), range(300, 368), strict=True):
        shapes = net.graph.shapes({net.value("data"): (1, 3, height, width)})
        assert shapes[net.value("score")] == (1, 21, height, width)


@pytest.mark.parametrize("name", ["tiny", "resnet18"])
def test_scores_are_centred_on_their_pixels(name):
    """With symmetric kernels, and sides that every stride halves evenly, a mirrored image has mirrored scores."""
    net = Network(NETS[name]())
    interpolate(net)
    for layer in net.layers:
        if layer.spec.type == "Convolution":
            layer.blobs[0].assign(layer.blobs[0] + layer.blobs[0].flip(2, 3))
        elif layer.spec.type == "BatchNorm":
            layer.blobs[1].assign(torch.full_like(layer.blobs[1], 2))
            layer.blobs[2].assign(torch.ones(1))
    x = torch.randn(1, 3, 65, 97, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        scores, mirrored = net({"data": x})["score"], net({"data": x.flip(2, 3)})["score"].flip(2, 3)
    assert (scores - mirrored).norm() < 1e-4 * scores.norm()
