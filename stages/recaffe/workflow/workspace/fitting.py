"""The recipe that `recaffe init` fits to a user's data and machine, and the params.yaml that says it."""

import json
import math
import re
from dataclasses import dataclass, replace

import numpy as np

from recaffe.data.inputs import CHANNELS
from recaffe.data.sources.survey import Survey
from recaffe.data.sources.survey.scale import Scale, choose_scale
from recaffe.errors import ConfigError, suggestion
from recaffe.segmentation.config import HUB_PREFIX
from recaffe.workflow.config import Config, compose, typed
from recaffe.workflow.installation import template_root
from recaffe.workflow.workspace.schedule import CPU, GPU, Batches, Schedule, fit_schedule

MODEL = "dinov2"
OTHER_MODEL = "resnet18"
"""For those who need fast prediction, or stock Caffe."""
NEED_MORE = ("custom", "timm", "fcn16s", "fcn8s")
"""Presets that need a file or an address, or that go on from another model."""


@dataclass(frozen=True)
class Fit:
    model: str
    """A preset, or the address of one of timm's models."""
    scale: Scale
    batches: Batches
    crop_size: int
    has_own_crop: bool
    """The model's, which then need not be written down."""
    schedule: Schedule
    step_seconds: float
    image_seconds: float
    passes: int
    loads_in_caffe: bool
    channels: int

    def report(self) -> str:
        schedule, factor, hardware = self.schedule, self.scale.downscale, self.batches.hardware
        why = "It learns well from few labels. " * (self.model == MODEL)
        caffe = (
            "Stock Caffe loads it."
            if self.loads_in_caffe
            else "It runs in recaffe and as ONNX, but not in stock Caffe."
        )
        other = f" For faster prediction, or for Caffe, pass --model {OTHER_MODEL}." * (self.model == MODEL)
        if self.model == MODEL and self.channels > CHANNELS:
            other += " Its encoder sees only the first three bands, and the others reach a few convolutions beside it."
        size = f"{factor} times smaller" if factor > 1 else "at full size"
        return (
            "params.yaml chooses:\n"
            f"  Model: {self.model}. {why}On this {hardware} it predicts one of your images in about "
            f"{_rough(self.image_seconds)} s.\n"
            f"    {caffe}{other}\n"
            f"  Scale: the net sees the images {size}, as {self.scale.reason}.\n"
            f"  Schedule: {schedule.max_iter:,} iterations of {self.batches.batch_size} crops of "
            f"{self.crop_size}×{self.crop_size}, about {_rough(schedule.minutes)} minutes on this {hardware}. "
            "--minutes changes that, beyond the time for starting and for scoring val once."
        )

    def params_text(self, template: str, dataset: str) -> str:
        """With the comments of `template`."""
        head, schedule = re.split(r"^overrides:", template, flags=re.MULTILINE)[0], self.schedule
        is_address = self.model.startswith(HUB_PREFIX)
        for group, name in {
            "dataset": dataset,
            "model": "timm" if is_address else self.model,
            "solver": "auto",
        }.items():
            head = re.sub(rf"^{group}:.*", f"{group}: {name}", head, flags=re.MULTILINE)
        reason = " ".join(self.scale.reason.split())  # It quotes a class's name, which must not end the comment.
        lines = [
            "overrides:",
            "  model:",
            *([f"    weights: {json.dumps(self.model)}"] if is_address else []),
            f"    downscale: {self.scale.downscale} # The net sees the images this many times smaller, as {reason}.",
            f"  solver: # Chosen to take about {_rough(schedule.minutes)} minutes on a {self.batches.hardware}.",
            f"    max_iter: {schedule.max_iter} # About {self.passes}x over the data. Raise it while val improves.",
            f"    batch_size: {self.batches.batch_size}",
            f"    test_interval: {schedule.test_interval} # The best model by these scorings of val is kept.",
            f"    snapshot: {schedule.snapshot} # An interrupted run resumes from the last snapshot.",
            f"    step_seconds: {_rough(self.step_seconds)} # As timed. Training says so if its machine is far faster.",
        ]
        if not self.has_own_crop:
            lines += ["  augment:", f"    crop_size: {self.crop_size} # Training sees squares of this side."]
        return head + "\n".join(lines) + "\n"


def _rough(number: float) -> str:
    """Two digits, with no exponent."""
    return np.format_float_positional(number, precision=2, fractional=False, trim="-")


def presets_for(model: str) -> Config:
    if re.fullmatch(rf"{HUB_PREFIX}[\w.-]+/[\w.@-]+", model):
        choice = ["model=timm", f"model.weights='{model}'"]
    elif model in (known := _model_presets()):
        choice = [f"model={model}"]
    elif model == "custom":
        raise ConfigError(
            "--model custom needs your prototxt. Pass --model tiny, and then name your net in params.yaml."
        )
    else:
        raise ConfigError(f'--model is "{model}". {suggestion(model, known)} Or give {HUB_PREFIX}timm/NAME.')
    return typed(compose(template_root(), [*choice, "solver=auto"]))


def _model_presets() -> list[str]:
    return sorted({path.stem for path in (template_root() / "conf/model").glob("*.yaml")}.difference(NEED_MORE))


def fit_recipe(survey: Survey, model: str, minutes: float | None) -> Fit:
    from recaffe.net.hardware import choose_device, choose_precision  # These load torch.
    from recaffe.segmentation.training.timing import time_model

    config, classes, device = presets_for(model), len(survey.config.classes), choose_device("auto")
    scale = choose_scale(survey.training_pieces, survey.config, survey.typical_size)
    height, width = (math.ceil(side / scale.downscale) for side in survey.typical_size)
    batches = GPU if device.type == "cuda" else CPU
    recipe = replace(config, solver=replace(config.solver, batch_size=batches.batch_size))
    precision = choose_precision("float32" if survey.bands and survey.bands.is_deep else "auto", device)
    channels = len(survey.bands.order) if survey.bands else 3
    crop = batches.crop_size((height, width), classes)
    scaled = replace(config.model, downscale=scale.downscale)
    timing = time_model(scaled, recipe, classes, (height, width, channels), crop, (device, precision))
    schedule = fit_schedule(minutes, timing.step, timing.image * survey.val_count)
    seen = schedule.max_iter * batches.batch_size * timing.crop_size**2
    passes = max(round(seen / (survey.image_count * height * width)), 1)
    return Fit(
        model,
        scale,
        batches,
        timing.crop_size,
        timing.has_own_crop,
        schedule,
        timing.step,
        timing.image,
        passes,
        timing.loads_in_caffe,
        channels,
    )
