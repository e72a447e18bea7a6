"""A small dataset and model, and short runs on them."""

from dataclasses import replace

from recaffe.data.batches.augmentation import AugmentConfig
from recaffe.segmentation.config import LossConfig, ModelConfig, Recipe
from recaffe.segmentation.models.surgery import prepare_model
from recaffe.segmentation.tracker import Tracker
from recaffe.segmentation.training.loop import train
from recaffe.solver.config import SolverConfig

TINY = ModelConfig(width=8)


class Recorder(Tracker):
    def __init__(self, on_metrics=None):
        self.metrics, self.images, self.tables, self.on_metrics = {}, {}, {}, on_metrics

    def log_metrics(self, metrics, step):
        for key, value in metrics.items():
            self.metrics.setdefault(key, {})[step] = value
        if self.on_metrics:
            self.on_metrics(metrics, step)

    def log_image(self, key, rgb, step):
        self.images[key, step] = rgb

    def log_table(self, key, rows):
        self.tables[key] = rows


def recipe(**solver):
    settings = {"max_iter": 12, "display": 1, "test_interval": 6, "snapshot": 4, "batch_size": 2, "base_lr": 0.01}
    augment = AugmentConfig(crop_size=48, rotation=10, blur=1, noise=5)
    return Recipe(SolverConfig(**settings | solver), augment, LossConfig(), device="cpu", precision="float32")


def prepared(dataset, folder, model=TINY, **changes):
    folder.mkdir(parents=True)
    prepare_model(replace(model, **changes), dataset, dataset, folder, seed=1)
    return folder


def trained(recipe, dataset, start, folder, tracker=None):
    """Calling it again with the same folder resumes."""
    train(recipe, dataset, start, folder / "out", tracker or Tracker(), software={"recaffe": "a test"})
    return folder / "out"
