"""Without a GPU: that no tensor of a training step is made on the CPU."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from recaffe.data.dataset import Dataset
from recaffe.errors import ConfigError
from recaffe.net.hardware import choose_device
from recaffe.segmentation.model_folder import ModelCard
from recaffe.segmentation.models import architectures
from recaffe.segmentation.training.recipe import solver_parameter, train_net
from recaffe.solver.solver import Solver
from tests.segmentation.small import recipe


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
