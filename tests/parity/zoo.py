"""`python -m tests.parity.zoo FORK_PYTHON [NAME…]`: RECAFFE_CORPUS's zoo/ and fork-models/ beside an oracle.

The oracles are Caffe 1.0, Sophgo's fork (which `import caffe` finds in FORK_PYTHON) and OpenCV 4. Each lacks some
layers and has some wrong, so they are asked in turn until one agrees. They load the caffemodel that we saved.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

from recaffe.errors import RecaffeError
from recaffe.formats import schema
from recaffe.formats.prototxt import write_prototxt
from recaffe.formats.weights import read_weights
from recaffe.layers.convolution import Convolution
from recaffe.layers.dense import InnerProduct
from recaffe.layers.forks.lowering import settle_crops
from recaffe.net.definition import read_definition
from recaffe.net.graph import Value
from recaffe.net.loading import load_weights
from recaffe.net.network import Network
from tests.benchmarks.peers import Peers
from tests.parity.harness import TOLERANCE

ASK = """
import json, sys, numpy as np
names, given = json.loads(sys.argv[2]), np.load("inputs.npz")
if sys.argv[1] == "OpenCV":
    import cv2
    net = cv2.dnn.readNetFromCaffe("net.prototxt", "net.caffemodel")
    net.enableFusion(False), net.enableWinograd(False)
    for name in given: net.setInput(given[name], name)
    found = net.forward([layer for _, layer in names])
else:
    import caffe
    net = caffe.Net("net.prototxt", caffe.TEST, weights="net.caffemodel")
    for name in given: net.blobs[name].data[...] = given[name]
    net.forward()
    found = [net.blobs[blob].data for blob, _ in names]
np.savez("answer.npz", *found)
"""
LEFT_TO_SMALL_CASES = ("DetectionOutput", "SegAccuracy", "Softmax", "Silence", "ArgMax")
"""At a net's end. With random weights, they turn rounding into other rows, or hide it."""


def runnable(path):
    """With an Input in the place of a data layer or of the proposals."""
    net = read_definition(path)
    while net.layer[-1].type in LEFT_TO_SMALL_CASES and len(net.layer) > 2:
        del net.layer[-1]
    net.crop_offsets = net.DERIVED
    for layer in net.layer:
        if layer.type == "HDF5Data":
            layer.CopyFrom(as_input(layer, [1, 3, 65, 65]))
        elif layer.python_param.layer == "ProposalLayer":
            layer.CopyFrom(as_input(layer, [8, 5]))
        for shape in layer.input_param.shape:
            if shape.dim[1:2] == [3] and len(shape.dim) == 4:
                shape.dim[:] = [1, 3, *(side if side > 16 else 96 for side in shape.dim[2:])]
    first, *later = (layer for layer in net.layer if layer.type == "Input")
    for layer in later:  # The boxes take the place of `im_info`, as OpenCV wants one Input, with no idle top.
        first.top[1:], first.input_param.shape[1].dim[:] = layer.top, layer.input_param.shape[0].dim
        net.layer.remove(layer)
    return net


def for_oracles(definition, built):
    """What no oracle has, in other layers."""
    net = schema.NetParameter.FromString(definition.SerializeToString())
    net.ClearField("crop_offsets")
    settle_crops(net, derive=True, source=None)
    darknets = {layer.name for layer in built.layers if layer.spec.type == "DarknetPooling"}
    for position, layer in reversed(list(enumerate(net.layer))):
        if layer.python_param.layer == "SpatialDropoutLayer":
            layer.type, layer.power_param.scale = "Power", 1 / (1 - float(layer.python_param.param_str.split("'")[-2]))
            layer.ClearField("python_param")
        elif layer.type == "DepthwiseConvolution":
            layer.type = "Convolution"
        elif layer.type == "Unpooling":
            layer.type, layer.upsample_param.scale = "Upsample", 2
            layer.ClearField("unpooling_param")
        elif layer.name in darknets:
            wiring = {"bottom": [f"{layer.name} padded", *layer.bottom], "top": layer.top}
            net.layer.insert(position + 1, schema.LayerParameter(type="Crop", crop_param={"offset": [1]}, **wiring))
            layer.top[0], layer.pooling_param.pad = wiring["bottom"][0], 1
    return net


def as_input(layer, shape):
    return schema.LayerParameter(
        name=layer.name, type="Input", top=layer.top[:1], input_param={"shape": [{"dim": shape}]}
    )


def seed_weights(net):
    draws = torch.Generator().manual_seed(0)
    for layer in net.layers:
        for blob in layer.blobs:
            if not isinstance(layer, Convolution | InnerProduct):
                blob.assign(0.5 + 0.4 * torch.rand(blob.shape, generator=draws))
            else:
                spread = (1.5 * len(blob) / blob.numel()) ** 0.5 if blob.ndim > 1 else 0.1
                blob.assign(spread * torch.randn(blob.shape, generator=draws))


def example(name, shape, top):
    rng = np.random.default_rng(0)
    if name == "rois":
        corners = np.sort(rng.uniform(0, 220, (shape[0], 2, 2)), axis=1).reshape(-1, 4)
        return np.column_stack([np.zeros(shape[0]), corners]).astype(np.float32)
    return rng.uniform(0, top, shape).astype(np.float32)


def verdict(folder, oracles, scratch):
    definition = runnable(folder / "deploy.prototxt")
    net = Network(definition)
    write_prototxt(scratch / "net.prototxt", for_oracles(definition, net))
    if (trained := folder / "weights.caffemodel").exists():
        load_weights(net, folder.name, read_weights(trained))  # Without its path, a training snapshot is let through.
    else:
        seed_weights(net)
    net.save(scratch / "net.caffemodel")
    given = {name: example(name, net.shapes[Value(name)], 255 if trained.exists() else 1) for name in net.inputs}
    np.savez(scratch / "inputs.npz", **given)
    makers = {top: layer.name for layer in definition.layer for top in layer.top}
    masks = [layer.top[1] for layer in definition.layer if layer.type == "Pooling" and layer.top[1:]]
    unsettled, said = [blob for blob in net.outputs if blob not in given], []
    for oracle, python in oracles.items():
        theirs = ask(oracle, python, [(blob, makers[blob]) for blob in unsettled + masks], scratch)
        if not theirs:
            continue
        # Where a window's two largest values differ by rounding alone, either may win. So we unpool by their masks.
        inputs = {name: torch.tensor(x) for name, x in given.items()}
        with torch.no_grad():
            own_masks = net(inputs, masks) if masks else {}
            ours = net(inputs | {name: torch.tensor(theirs[name]) for name in masks}, unsettled)
        errors = {blob: relative_error(ours[blob].numpy(), theirs[blob]) for blob in unsettled}
        unsettled = [blob for blob, error in errors.items() if not error <= TOLERANCE]
        if agreeing := [error for error in errors.values() if error <= TOLERANCE]:
            said.append(f"{len(agreeing)} outputs within {max(agreeing):.0e} of {oracle}")
        if masks:
            others = sum(int((own_masks[name].numpy() != theirs[name]).sum()) for name in masks)
            said.append(f"{others} of {sum(theirs[name].size for name in masks):,} maxima lie elsewhere")
        if not unsettled:
            return "; ".join(said)
    return "; ".join([*said, f"NO ORACLE AGREES on {unsettled}"])


def ask(oracle, python, names, scratch):
    (answer := scratch / "answer.npz").unlink(missing_ok=True)
    subprocess.run([python, "-c", ASK, oracle, json.dumps(names)], cwd=scratch, capture_output=True, check=False)
    return dict(zip((blob for blob, _ in names), np.load(answer).values(), strict=True)) if answer.exists() else None


def relative_error(ours, theirs):
    if ours.size != theirs.size:
        return np.inf
    return np.linalg.norm(ours.ravel().astype(float) - theirs.ravel()) / np.linalg.norm(theirs.astype(float))


def main(fork, *names):
    peers, corpus = Peers(Path("scratch/peers").resolve()), Path(os.environ["RECAFFE_CORPUS"])
    oracles = {"Caffe": peers.caffe / "python", "Sophgo": Path(fork).absolute(), "OpenCV": peers.opencv}
    for folder in sorted([*corpus.glob("zoo/*"), *corpus.glob("fork-models/*")]):
        if not names or folder.name in names:
            with tempfile.TemporaryDirectory() as scratch:
                try:
                    said = verdict(folder, oracles, Path(scratch))
                except RecaffeError as error:
                    said = f"refused: {str(error).splitlines()[0][-100:]}"
            print(f"{folder.parent.name}/{folder.name}: {said}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
