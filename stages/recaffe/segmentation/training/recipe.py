"""From the settings of a run to the net and solver that carry it out."""

import math
import os
import statistics
from dataclasses import asdict
from pathlib import Path

import numpy as np

from recaffe.data.batches.augmentation import USUAL_CROP
from recaffe.data.dataset import Dataset
from recaffe.errors import ConfigError
from recaffe.formats import schema
from recaffe.layers.registry import traits
from recaffe.segmentation.config import Recipe
from recaffe.segmentation.model_folder import ModelCard
from recaffe.segmentation.models.probing import heads
from recaffe.solver.config import SolverConfig

FAR_FASTER = 3
SAMPLED_SIZES, LEAST_CROP = 9, 32


def solver_parameter(recipe: Recipe, train_net: schema.NetParameter, snapshots: Path) -> schema.SolverParameter:
    param = recipe.solver.parameter()
    param.train_net_param.CopyFrom(train_net)
    param.random_seed, param.snapshot_prefix = recipe.seed, os.path.relpath(snapshots / "model")
    return param


def train_net(recipe: Recipe, deploy: schema.NetParameter, card: ModelCard, dataset: Dataset) -> schema.NetParameter:
    """The deploy net's body, between a data layer and a loss."""
    data = {
        "source": os.path.relpath(dataset.folder),
        "batch_size": recipe.solver.batch_size,
        "workers": recipe.workers,
        "cache_megabytes": recipe.cache_megabytes,
    }
    data |= {"mean_value": card.mean, "size_multiple": card.size_multiple, **asdict(recipe.augment)}
    data |= {"folds": recipe.folds, "fold": recipe.fold} if recipe.folds else {}
    data |= {"downscale": card.downscale} if card.downscale > 1 else {}
    del data["function"]
    wanted = own_crop(deploy) or USUAL_CROP if recipe.augment.crop_size is None else recipe.augment.crop_size
    if 0 < own_crop(deploy) < wanted:
        print(f"augment.crop_size is {wanted}, and this encoder's squares are {own_crop(deploy)}. Null is far faster.")
    data["crop_size"] = _filled_crop(wanted, dataset, card.downscale)
    source = schema.LayerParameter(
        name="data", type="SegmentationData", top=["data", "true_label"], segmentation_data_param=data
    )
    return learning_net(recipe, source, deploy, _class_weights(recipe, dataset), dataset.ignore_label)


def _filled_crop(side: int, dataset: Dataset, downscale: int) -> int:
    """A smaller one if a typical image would not fill half of it. BatchNorm would learn the padding's statistics."""
    split = dataset.splits["train"]
    sizes = [split.label(index).shape for index in range(0, len(split), math.ceil(len(split) / SAMPLED_SIZES))]
    typical = np.ceil(np.median(sizes, axis=0) / downscale)
    if 2 * np.minimum(typical, side).prod() >= side**2 or (smaller := max(int(typical.min()), LEAST_CROP)) >= side:
        return side
    print(f"Crops are {smaller}×{smaller}, as the images would fill less than half of {side}×{side}", flush=True)
    return smaller


def own_crop(deploy: schema.NetParameter) -> int:
    """The side of the squares that its encoder works on; 0 if it takes any size."""
    return max(layer.timm_param.tile for layer in deploy.layer)


def learning_net(
    recipe: Recipe, source: schema.LayerParameter, deploy: schema.NetParameter, weights: list[float], ignore_label: int
) -> schema.NetParameter:
    """`source` gives `data` and `true_label`, and `weights` are the classes'."""
    net = schema.NetParameter(name=deploy.name, layer=[source])
    net.layer.extend(layer for layer in deploy.layer if not traits(layer).is_input)
    if recipe.solver.type == "Muon":
        spared = [*heads(deploy), *(layer for layer in deploy.layer if layer.HasField("timm_param"))]
        _keep_from_muon(net, {layer.name for layer in spared if traits(layer).makes_channels})
    net.layer.add(
        name="loss",
        type="SegmentationLoss",
        bottom=["score", "true_label"],
        top=["loss"],
        loss_param={
            "ignore_label": ignore_label,
            "normalization": "VALID" if recipe.loss.normalize else "BATCH_SIZE",
        },
        segmentation_loss_param={
            "class_weight": weights,
            "focal_gamma": recipe.loss.focal,
            "dice_weight": recipe.loss.dice,
        },
    )
    return net


def _keep_from_muon(net: schema.NetParameter, names: set[str]) -> None:
    """It would move all classes' weights equally far, and was tuned on no encoder of timm's."""
    for layer in net.layer:
        if layer.name in names:
            for entry in layer.param or [layer.param.add()]:
                entry.muon = False


def _class_weights(recipe: Recipe, dataset: Dataset) -> list[float]:
    """Unless they are given, the training pixels' mean weight is 1."""
    if given := list(recipe.loss.class_weights):
        if len(given) != len(dataset.classes):
            raise ConfigError(
                f"loss.class_weights has {len(given)} values for {len(dataset.classes)} classes. Give one for each."
            )
        return given
    pixels = np.maximum(dataset.splits["train"].class_pixels, 1)
    weights = (pixels / pixels.sum()) ** -recipe.loss.class_balance
    return (weights / np.average(weights, weights=pixels)).tolist()


def short_schedule(config: SolverConfig, step_seconds: list[float]) -> str | None:
    """Advice for a run that was far faster than the machine on which `recaffe init` chose its length."""
    if not step_seconds or (ratio := config.step_seconds / statistics.median(step_seconds)) < FAR_FASTER:
        return None
    return (
        f"This schedule is short for this machine and model, which ran {ratio:.0f} times as fast as `init` timed. "
        f"For a better model in the time that was planned, set solver.max_iter to {round(config.max_iter * ratio)}, "
        f"test_interval to {round(config.test_interval * ratio)}, snapshot to {round(config.snapshot * ratio)} "
        "and step_seconds to 0."
    )
