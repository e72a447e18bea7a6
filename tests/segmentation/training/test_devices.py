"""The CUDA path, where there is a GPU; and without one, that no tensor of a training step is made on the CPU."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from recaffe.data.dataset import Dataset
from recaffe.errors import ConfigError
from recaffe.net.hardware import choose_device
from recaffe.segmentation.model_folder import ModelCard
from recaffe.segmentation.models import architectures
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.training.recipe import solver_parameter, train_net
from recaffe.solver.solver import Solver
from tests.segmentation.small import recipe, trained

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class OneDevice(TorchDispatchMode):
    """Refuses what CUDA would refuse and `meta` lets pass. Reading a value, which waits for a GPU, fails there."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        tensors = [x for x in tree_leaves((arguments, options)) if isinstance(x, torch.Tensor) and x.ndim]
        assert len({x.device for x in tensors}) <= 1, function
        if "_fused_" in str(function):  # These have no `meta` form.
            assert all(x.is_meta for x in tree_leaves((arguments, options)) if isinstance(x, torch.Tensor))
            return None
        return function(*arguments, **options or {})


def solver_for(deploy, device, dataset, start, tmp_path, **settings):
    plan = recipe(display=1000, snapshot=0, **settings)
    param = solver_parameter(plan, train_net(plan, deploy, ModelCard.read(start), Dataset(dataset)), tmp_path)
    param.display = 0
    return Solver(param, torch.device(device))


@pytest.mark.parametrize(
    ("deploy", "settings"),
    [
        (lambda: architectures.resnet(5, 18, 8, scale_input=True), {"clip_gradients": 1, "iter_size": 2}),
        (lambda: architectures.tiny(5, 16), {"type": "Muon"}),
        (lambda: architectures.fcn(5, 8, (1, 1)), {"type": "SGD"}),
    ],
)
def test_a_training_step_stays_on_its_device_and_reads_nothing_back(deploy, settings, dataset, start, tmp_path):
    solver = solver_for(deploy(), "meta", dataset, start, tmp_path, **settings)
    with OneDevice():
        assert solver.step(2)
    assert solver.iter == 2


def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(ConfigError, match="torch finds"):
        choose_device("cuda:99")
    assert choose_device("auto").type == ("cuda" if torch.cuda.is_available() else "cpu")


@needs_gpu
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.05)])
def test_training_on_a_gpu_follows_the_cpu(precision, tolerance, dataset, start, tmp_path):
    curves = []
    for plan in recipe(max_iter=5), replace(recipe(max_iter=5), device="cuda", precision=precision):
        out = trained(plan, dataset, start, tmp_path / plan.device)
        curves.append([row["smoothed_loss"] for row in json.loads((out / "curves.json").read_text())])
    np.testing.assert_allclose(*curves, rtol=tolerance)


@needs_gpu
def test_steps_on_a_gpu_do_not_wait_for_it(dataset, start, tmp_path):
    solver = solver_for(architectures.tiny(5, 8), "cuda", dataset, start, tmp_path)
    for layer in solver.net.layers:
        if layer.spec.type == "Deconvolution":
            layer.blobs[0].assign(torch.ones_like(layer.blobs[0]))
    solver.step(2)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert solver.step(5)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_gpu
def test_prediction_on_a_gpu_agrees_with_the_cpu(dataset, model):
    image, _ = Dataset(dataset).splits["val"][0]
    on_cpu, on_gpu = (next(Segmenter.load(model, device=device).scores(image))[1].cpu() for device in ("cpu", "cuda"))
    assert (on_cpu - on_gpu).norm() < 1e-4 * on_cpu.norm()
