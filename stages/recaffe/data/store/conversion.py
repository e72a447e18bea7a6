"""The convert stage: a dataset of any layout becomes an image LMDB and a label LMDB per split, with an audit."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
from tqdm import tqdm

from recaffe.data.config import DatasetConfig
from recaffe.data.dataset import ignore_label_for
from recaffe.data.images import encode_image
from recaffe.data.inputs import CHANNELS
from recaffe.data.overlays import write_picture
from recaffe.data.sources.legend import Legend
from recaffe.data.sources.loading import open_source
from recaffe.data.sources.source import Sample
from recaffe.data.sources.splits.ledger import Ledger
from recaffe.data.store.audit import Audit
from recaffe.data.store.records import Converted, write_records
from recaffe.errors import DataError, fault_list, located
from recaffe.formats import datum
from recaffe.formats.files import write_json, write_text


def convert_dataset(config: DatasetConfig, out: Path, ledger: Ledger | None = None) -> str:
    """Fills the empty folder `out`, and returns the audit's text. The same input gives the same bytes."""
    source = open_source(config, ledger)
    audit = Audit(source)
    for split in "train", "val":
        if split not in audit.splits:
            raise DataError(f'The dataset "{config.name}" has no {split} images. Add some, or change its val_fraction.')
        if not any(audit.splits[split].class_pixels):
            raise DataError(
                f'Every pixel of the {split} masks of "{config.name}" is ignored. '
                "Move the values that mean a class from dataset.ignore to dataset.classes, or add labelled images."
            )
    for split in audit.splits:
        _write(source.split(split), out / split)

    description = {
        "name": config.name,
        "classes": source.classes,
        "palette": source.palette,
        "ignore_label": ignore_label_for(len(source.classes)),
        **({"bands": asdict(source.bands)} if source.bands else {}),
        "splits": {split: vars(facts) for split, facts in audit.splits.items()},
    }
    write_json(out / "dataset.json", description, version=2 if source.bands else 1)
    if config.classes:
        Legend.of(config).write(out)
    write_picture(out / "audit.png", audit.sheet())
    write_text(out / "audit.txt", audit.report() + "\n")
    return audit.report()


def _write(samples: list[Sample], folder: Path) -> None:
    outcomes = write_records(samples, _convert, [folder / "images", folder / "labels"])
    shown = tqdm(outcomes, f"Converting {folder.name}", len(samples), leave=False, unit="image", disable=None)
    if faults := [str(outcome) for outcome in shown if not isinstance(outcome, Converted)]:
        raise DataError(fault_list(faults))


def _convert(sample: Sample) -> Converted[None]:
    loaded = sample.load()
    with located(sample.name):
        if loaded.content or (loaded.image.dtype == np.uint8 and loaded.image.shape[2] == CHANNELS):
            image = datum.encoded_record(loaded.content or encode_image(loaded.image))
        else:
            image = datum.raw_record(loaded.image)
        return Converted(sample.name, [image, datum.raw_record(loaded.label)], None)
