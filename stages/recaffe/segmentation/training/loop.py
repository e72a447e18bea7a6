"""The train stage: steps the solver, scores `val` on the way, and keeps the best model."""

import json
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from recaffe import process
from recaffe.data.dataset import Dataset
from recaffe.data.folds import with_fold
from recaffe.formats import schema
from recaffe.formats.files import write_json, write_text
from recaffe.formats.prototxt import read_net, write_prototxt
from recaffe.layers.layer import Context
from recaffe.net.costs import is_heavy_on_single_images
from recaffe.net.hardware import choose_device, choose_precision, hardware_names, keep_few_kernels
from recaffe.net.loading import load_weights
from recaffe.net.network import Network
from recaffe.segmentation.config import Recipe
from recaffe.segmentation.model_folder import (
    CHECKPOINTS,
    DEPLOY,
    KEPT,
    SNAPSHOTS,
    TRAIN_NET,
    WEIGHTS,
    ModelCard,
    copy_legend,
    write_description,
    write_train_net,
)
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.scoring import pictures
from recaffe.segmentation.scoring.evaluation import evaluate
from recaffe.segmentation.tracker import Tracker
from recaffe.segmentation.training import own_code
from recaffe.segmentation.training.checkpoints import Checkpoints, Row
from recaffe.segmentation.training.recipe import short_schedule, solver_parameter, train_net
from recaffe.solver import parallel
from recaffe.solver.solver import Solver


def train(
    recipe: Recipe,
    dataset: Path,
    start: Path,
    out: Path,
    tracker: Tracker,
    software: Mapping[str, str],
    owns_process: bool = False,
    check: Callable[[], None] = lambda: None,
) -> None:
    """Trains the model folder `start` into the model folder `out`, or goes on from a snapshot there.

    Every rank calls this, and only rank 0 touches `out`. After SIGINT or SIGTERM it takes a snapshot and raises
    KeyboardInterrupt. `owns_process` says that no other net will train after this one, as it may in a sweep. `check`
    runs when all code is loaded, before the first step.
    """
    run = Training(recipe, Dataset(dataset), start, out, tracker, software)
    check()
    if owns_process and recipe.augment.crop_size == 0 and is_heavy_on_single_images(run.solver.net):
        keep_few_kernels()
    run.to_the_end()
    if run.is_first:
        run.write()


def hardware_for(device: str, precision: str, dataset: Dataset) -> tuple[torch.device, torch.dtype]:
    """What the two settings mean for this data on this machine."""
    chosen = choose_device(device, for_long=True)
    is_deep = dataset.splits["val"][0][0].dtype != np.uint8  # bfloat16 has only 8 bits for a pixel.
    return chosen, choose_precision("float32" if is_deep and precision == "auto" else precision, chosen)


class Training:
    def __init__(
        self, recipe: Recipe, dataset: Dataset, start: Path, out: Path, tracker: Tracker, software: Mapping[str, str]
    ) -> None:
        dataset = with_fold(dataset, recipe.folds, recipe.fold)
        self.config, self.dataset, self.out, self.tracker = recipe.solver, dataset, out, tracker
        self.val, self.is_first = dataset.splits["val"], parallel.rank() == 0
        device, precision = hardware_for(recipe.device, recipe.precision, dataset)
        trained_with = {**software, **hardware_names(device, precision)}
        self.deploy, card = read_net(start / DEPLOY), ModelCard.read(start)
        self.card = replace(card, trained_with=trained_with | {name: metadata.version(name) for name in card.packages})

        param = solver_parameter(recipe, train_net(recipe, self.deploy, self.card, dataset), out / CHECKPOINTS)
        param.display = 0  # Each display waits for the GPU, and this class has its own.
        self.solver = Solver(param, device, precision)
        self.solver.net.compiles = recipe.compile
        own_code.attach(recipe, self.solver.net, dataset)
        self.solver.check_snapshots()
        self.checkpoints = Checkpoints(self.solver, out, recipe.solver.keep_snapshots)
        if self.is_first:
            print(f"Training on {trained_with['device']} in {trained_with['precision']}", flush=True)
            write_description(out, self.deploy, self.card)
            copy_legend(dataset.folder, out)
            self.solver.monitor = self.checkpoints
            if self.checkpoints.resume():
                print(f"Resuming from iteration {self.solver.iter}", flush=True)
            else:
                load_weights(self.solver.net, start / WEIGHTS)
        self.solver.copy_first_rank()
        self.record = self.checkpoints.record = parallel.from_first(self.checkpoints.record)

        self.model = Segmenter(
            Network(self.deploy, schema.TEST, Context(device=device), sharing=self.solver.net), self.card
        )
        self._steps, self._since = 0, time.perf_counter()
        """Since the last display."""
        self._step_seconds: list[float] = []
        """One mean for each display."""

    def to_the_end(self) -> None:
        solver = self.solver
        # In a log file, a line every half minute is enough.
        pace = {} if sys.stderr.isatty() else {"mininterval": 30, "maxinterval": 30, "miniters": 1}
        bar = tqdm(
            desc="Training",
            total=self.config.max_iter,
            initial=solver.iter,
            disable=not self.is_first,
            smoothing=0,
            **pace,
        )
        # The iteration under way ends first. A second signal changes nothing, as a terminal and DVC both send one.
        with bar, process.handling(dict.fromkeys(["SIGINT", "SIGTERM"], solver.request_stop)):
            self._take_stock(bar)  # A snapshot is written before its iteration is logged and scored.
            while solver.iter < self.config.max_iter and not self._has_stalled():
                stopped = not solver.step(1)
                self._steps += 1
                bar.update()
                if stopped:
                    solver.snapshot_once()
                    raise KeyboardInterrupt
                self._take_stock(bar)
            solver.snapshot_once()
        if self.is_first and (advice := short_schedule(self.config, self._step_seconds)):
            print(advice)
        if self.is_first and solver.iter < self.config.max_iter:
            print(f"Ended at iteration {solver.iter}: the last {self.config.patience} scorings of val set no new best")

    def _has_stalled(self) -> bool:
        return 0 < self.config.patience <= self.record.scorings_since_best()

    def _take_stock(self, bar: tqdm) -> None:
        if self._is_unrecorded(self.config.display, self.record.curves):
            bar.set_postfix_str(self._log_curves(), refresh=False)
        if self._is_unrecorded(self.config.test_interval, self.record.val):
            began = time.perf_counter()
            self._score_val(bar)
            self._since += time.perf_counter() - began

    def _is_unrecorded(self, interval: int, rows: list[Row]) -> bool:
        """Whether this iteration should have a row, and has none yet."""
        is_due = self.solver.is_due(interval) or self.solver.iter == self.config.max_iter
        return is_due and self.solver.iter > (rows[-1]["iteration"] if rows else 0)

    def _log_curves(self) -> str:
        """Returns the same for the progress bar."""
        solver, config = self.solver, self.config
        row = {"smoothed_loss": solver.smoothed_loss, "lr": solver.schedule.rate(solver.iter - 1)}
        self.record.curves.append({"iteration": solver.iter, **row})
        logged = {**row, "loss": solver.losses.values()[-1]}
        images = self._steps * config.iter_size * config.batch_size * parallel.ranks()
        speed = images / (time.perf_counter() - self._since)
        if images:
            logged["images_per_s"] = speed
            self._step_seconds.append(images / speed / self._steps)
        self._steps, self._since = 0, time.perf_counter()
        self.tracker.log_metrics({f"train/{key}": value for key, value in logged.items()}, solver.iter)
        return f"loss {row['smoothed_loss']:.4g}, {speed:.1f} images/s"

    def _score_val(self, bar: tqdm) -> None:
        iteration = self.solver.iter
        self.solver.check_finite()
        # Each rank has its own BatchNorm sums.
        parallel.copy_from_first([blob for blob in self.solver.net.stored_blobs if not blob.lr_mult])
        shown = pictures.spread(range(0, len(self.val), parallel.ranks()), 3)
        result = evaluate(self.model, self.val, keep=shown)
        self.record.val.append({"iteration": iteration, **result.summary()})
        if self.is_first:
            if self.record.best_iteration() == iteration:
                self.model.net.save(self.checkpoints.best_path())
                self.checkpoints.saved("best")
            bar.write(f"Iteration {iteration}: val mean IU {result.scores.mean_iu:.4f}, loss {result.loss:.4f}")
            self.tracker.log_metrics({f"val/{key}": value for key, value in result.summary().items()}, iteration)
            sheet = pictures.prediction_sheet(self.val, result.predictions, result.image_ius, self.card)
            self.tracker.log_image("val/prediction", sheet, iteration)

    def write(self) -> None:
        out = self.out
        self.checkpoints.hand_over()
        param = schema.SolverParameter.FromString(self.solver.param.SerializeToString())
        write_train_net(out, param.train_net_param, self.dataset.folder)
        param.ClearField("train_net_param")
        param.train_net, param.snapshot_prefix, param.display = TRAIN_NET, f"{SNAPSHOTS}/model", self.config.display
        write_prototxt(out / "solver.prototxt", param)
        for name, rows in ("curves", self.record.curves), ("val", self.record.val):
            write_text(out / f"{name}.json", json.dumps(rows, indent=1) + "\n")
        write_json(out / KEPT, {"iteration": self.record.best_iteration()})
        print(f"The best model by val mean IU is that of iteration {self.record.best_iteration()}")
