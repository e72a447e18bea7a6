"""From the settings of a run to the net and solver that carry it out."""

import os
from dataclasses import asdict
from pathlib import Path

import numpy as np

from recaffe.data.dataset import Dataset
from recaffe.errors import ConfigError
from recaffe.formats import schema
from recaffe.layers.registry import traits
from recaffe.segmentation.config import Recipe
from recaffe.segmentation.model_folder import ModelCard


def solver_parameter(recipe: Recipe, train_net: schema.NetParameter, snapshots: Path) -> schema.SolverParameter:
    param = recipe.solver.parameter()
    param.train_net_param.CopyFrom(train_net)
    param.random_seed, param.snapshot_prefix = recipe.seed, os.path.relpath(snapshots / "model")
    return param


def train_net(recipe: Recipe, deploy: schema.NetParameter, card: ModelCard, dataset: Dataset) -> schema.NetParameter:
    """The deploy net's body, between a data layer and a loss."""
    net = schema.NetParameter(name=deploy.name)
    data = {
        "source": os.path.relpath(dataset.folder),
        "batch_size": recipe.solver.batch_size,
        "workers": recipe.workers,
    }
    data |= {"mean_value": card.mean, "size_multiple": card.size_multiple, **asdict(recipe.augment)}
    data |= {"folds": recipe.folds, "fold": recipe.fold} if recipe.folds else {}
    del data["function"]
    net.layer.add(name="data", type="SegmentationData", top=["data", "true_label"], segmentation_data_param=data)
    net.layer.extend(layer for layer in deploy.layer if not traits(layer).is_input)
    net.layer.add(
        name="loss",
        type="SegmentationLoss",
        bottom=["score", "true_label"],
        top=["loss"],
        loss_param={
            "ignore_label": dataset.ignore_label,
            "normalization": "VALID" if recipe.loss.normalize else "BATCH_SIZE",
        },
        segmentation_loss_param={
            "class_weight": _class_weights(recipe, dataset),
            "focal_gamma": recipe.loss.focal,
            "dice_weight": recipe.loss.dice,
        },
    )
    return net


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
