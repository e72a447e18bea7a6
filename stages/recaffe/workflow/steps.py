"""What the stages do. Each step fills the folder `out`. Those that need torch load it only when they are called."""

from dataclasses import fields
from pathlib import Path

from recaffe.data.sources.splits.ledger import LEDGER, Ledger
from recaffe.data.store import conversion
from recaffe.data.store.mean import write_dataset_mean
from recaffe.segmentation.config import Recipe
from recaffe.segmentation.tracker import Tracker, WithMainCurves
from recaffe.workflow.installation import installed
from recaffe.workflow.stage import Settings


def convert_dataset(config: Settings, *, out: Path) -> str:
    """Returns the audit's text."""
    ledger = Ledger(config.locate(LEDGER), config.dataset.val_fraction)
    audit = conversion.convert_dataset(config.dataset, out, ledger)
    if not config.in_sweep:  # Its jobs may run at once, and on data that the workspace never adopts.
        ledger.save()
    return audit


def compute_mean(*, dataset: Path, out: Path) -> None:
    write_dataset_mean(dataset, out)


def prepare_model(config: Settings, *, dataset: Path, mean: Path, out: Path) -> None:
    from recaffe.segmentation.models import surgery

    surgery.prepare_model(config.model, dataset, mean, out, config.seed, config.locate)


def train_model(config: Settings, *, dataset: Path, start: Path, out: Path, tracker: Tracker) -> None:
    """Goes on from the snapshots in `out`, if there are any."""
    from recaffe.segmentation.training.loop import train

    recipe = Recipe(**{key.name: getattr(config, key.name) for key in fields(Recipe)})
    train(
        recipe,
        dataset,
        start,
        out,
        WithMainCurves(tracker),
        installed(),
        owns_process=not config.in_sweep,
        check=config.check_functions,
    )


def score_model(config: Settings, *, dataset: Path, model: Path, out: Path, tracker: Tracker) -> None:
    from recaffe.segmentation.scoring import record, report

    metrics = report.score_model(
        model, dataset, out, config.prediction, config.device, tracker, config.folds, config.fold
    )
    record.record_overview(tracker, model, metrics, out)
