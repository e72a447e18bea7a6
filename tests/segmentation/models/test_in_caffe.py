"""Caffe 1.0 loads each preset's deploy net and weights, and gives our scores."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.workflow.config import compose, typed
from tests.segmentation.small import prepared

IN_CAFFE = """
import caffe, numpy
net, x = caffe.Net("deploy.prototxt", caffe.TEST, weights="model.caffemodel"), numpy.load("x.npy")
net.blobs["data"].reshape(*x.shape)
numpy.save("score.npy", net.forward(data=x)["score"])
"""


OTHER_FCNS = [pytest.param(name, marks=pytest.mark.slow) for name in ("fcn32s", "fcn16s", "fcn8s")]


@pytest.mark.parametrize("preset", ["tiny", "resnet18", "resnet50", "fcn8s-atonce", *OTHER_FCNS])
def test_caffe_gives_the_same_scores(preset, real_caffe, dataset, tmp_path):
    config = typed(compose(Path(__file__).parents[3], [f"model={preset}"])).model
    folder = prepared(dataset, tmp_path / "model", config, weights=None)
    net, generator = Segmenter.load(folder, device="cpu").net, torch.Generator().manual_seed(0)
    for blob in net.stored_blobs:
        if not blob.any():  # Score layers, biases and BatchNorm's sums.
            blob.assign(0.1 + torch.rand(blob.shape, generator=generator) - 0.6 * (blob.ndim > 1))
    net.save(folder / "model.caffemodel")
    x = torch.randn(1, 3, 101, 134, generator=generator)
    np.save(folder / "x.npy", x.numpy())
    subprocess.run([real_caffe / "bin/python", "-c", IN_CAFFE], cwd=folder, check=True, capture_output=True)
    with torch.no_grad():
        ours, theirs = net({"data": x})["score"].double().numpy(), np.load(folder / "score.npy").astype(float)
    (folder / "model.caffemodel").unlink()
    assert np.linalg.norm(ours - theirs) < 1e-4 * np.linalg.norm(theirs)
