"""How long a model takes to learn and to predict on this machine. It needs neither the data nor the weights."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from recaffe.formats import schema
from recaffe.layers.layer import Context
from recaffe.net.interpolation import interpolate_empty
from recaffe.net.network import Network
from recaffe.segmentation.config import ModelConfig, Recipe
from recaffe.segmentation.model_folder import ModelCard
from recaffe.segmentation.models.pretrained import without_values
from recaffe.segmentation.models.probing import beyond_caffe, size_multiple
from recaffe.segmentation.models.surgery import net_definition
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.training.recipe import learning_net, own_crop
from recaffe.solver.solver import Solver

ENOUGH_SECONDS, LONGEST_SECONDS = 1.5, 15
LARGEST_TIMED_SIDE = 512


@dataclass(frozen=True)
class Timing:
    step: float
    """Seconds for one iteration."""
    image: float
    """Seconds for predicting one image."""
    crop_size: int
    has_own_crop: bool
    loads_in_caffe: bool


def time_model(
    model: ModelConfig,
    recipe: Recipe,
    classes: int,
    shape: tuple[int, int, int],
    crop: int,
    hardware: tuple[torch.device, torch.dtype],
) -> Timing:
    """`shape` is a typical image's height, width and channels, at the scale at which the net sees it.

    `crop` is the side of a sample, unless the model has one of its own.
    """
    *size, channels = shape
    deploy = net_definition(model, without_values(model), classes, channels)
    side, batch = own_crop(deploy) or crop, recipe.solver.batch_size
    source = schema.LayerParameter(name="data", type="DummyData", top=["data", "true_label"])
    for depth, top in (channels, 100), (1, classes - 1):
        source.dummy_data_param.shape.add(dim=[batch, depth, side, side])
        source.dummy_data_param.data_filler.add(type="uniform", max=top)
    param = replace(recipe.solver, snapshot=0).parameter()
    param.train_net_param.CopyFrom(learning_net(recipe, source, deploy, [1] * classes, ignore_label=-1))
    param.display, param.random_seed, param.base_lr = 0, recipe.seed, 1e-9
    solver = Solver(param, *hardware)
    interpolate_empty(solver.net)
    step = _seconds(lambda: solver.step(1), solver.device, least=4)

    net = Network(deploy, schema.TEST, Context(device=solver.device), sharing=solver.net)
    card = ModelCard([0] * channels, [""] * classes, [[0, 0, 0]] * classes, size_multiple(net))
    card, timed = replace(card, downscale=model.downscale), np.minimum(size, LARGEST_TIMED_SIDE)
    image = np.ones((*timed * model.downscale, channels), np.uint8)
    segmenter = Segmenter(net, card)
    per_pixel = _seconds(lambda: segmenter.labels(image), solver.device, least=2) / timed.prod().item()
    return Timing(step, per_pixel * size[0] * size[1], side, bool(own_crop(deploy)), not beyond_caffe(deploy))


def _seconds(work: Callable[[], object], device: torch.device, least: int) -> float:
    """The median of the later calls. The first few choose kernels and grow the heap, which can triple their time."""
    times: list[float] = []
    while len(times) < 30 and sum(times) < (LONGEST_SECONDS if len(times) < least else ENOUGH_SECONDS):
        began = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - began)
    return statistics.median(times[len(times) // 2 :])
