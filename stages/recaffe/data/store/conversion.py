"""The convert stage: a dataset of any layout becomes an image LMDB and a label LMDB per split, with an audit."""

from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from recaffe.data.config import DatasetConfig
from recaffe.data.dataset import SPLITS, ignore_label_for
from recaffe.data.images import encode_image
from recaffe.data.overlays import write_picture
from recaffe.data.sources.layouts import open_source
from recaffe.data.sources.source import Sample
from recaffe.data.store.audit import Audit, Measures
from recaffe.data.store.records import Converted, write_records
from recaffe.errors import DataError, fault_list, located
from recaffe.formats import datum
from recaffe.formats.files import write_json, write_text


def convert_dataset(config: DatasetConfig, out: Path) -> str:
    """Fills the empty folder `out`, and returns the audit's text. The same input gives the same bytes."""
    source = open_source(config)
    splits = {split: source.split(split) for split in SPLITS}
    for split in ("train", "val"):
        if not splits[split]:
            raise DataError(f'The dataset "{config.name}" has no {split} images. Add some, or change its val_fraction.')

    audit = Audit(source)
    convert = partial(_convert, class_count=len(source.classes))
    faults = []
    for split, samples in splits.items():
        if not samples:
            continue
        outcomes = write_records(samples, convert, [out / split / "images", out / split / "labels"])
        for outcome in tqdm(outcomes, f"Converting {split}", len(samples), leave=False, unit="image", disable=None):
            if isinstance(outcome, Converted):
                audit.add(split, outcome.name, outcome.facts)
            else:
                faults.append(str(outcome))
    if faults:
        raise DataError(fault_list(faults))
    for split in "train", "val":
        if not any(audit.splits[split].class_pixels):
            raise DataError(
                f'Every pixel of the {split} masks of "{config.name}" is ignored. '
                "Move the values that mean a class from dataset.ignore to dataset.classes, or add labelled images."
            )

    description = {
        "name": config.name,
        "classes": source.classes,
        "palette": source.palette,
        "ignore_label": ignore_label_for(len(source.classes)),
        "splits": {split: vars(facts) for split, facts in audit.splits.items()},
    }
    write_json(out / "dataset.json", description)
    write_picture(out / "audit.png", audit.sheet())
    write_text(out / "audit.txt", audit.report() + "\n")
    return audit.report()


def _convert(sample: Sample, class_count: int) -> Converted[Measures]:
    loaded = sample.load()
    with located(sample.name):
        if loaded.image.dtype == np.uint8:
            image = datum.encoded_record(loaded.content or encode_image(loaded.image))
        else:
            image = datum.raw_record(loaded.image)
        label = datum.raw_record(loaded.label)
    return Converted(sample.name, [image, label], Measures.of(loaded.image, loaded.label, class_count))
