"""Someone's images and masks in a model's terms, read as conversion would read them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from recaffe.data.config import ClassConfig
from recaffe.data.parallel import all_or_faults, ordered_attempts
from recaffe.data.sources.legend import Legend
from recaffe.data.sources.loading import paired_source
from recaffe.data.sources.masks import canonical
from recaffe.data.sources.pieces import pieces_of
from recaffe.data.sources.source import Sample
from recaffe.data.sources.survey import Choices, survey
from recaffe.errors import ConfigError, DataError, listed, suggestion
from recaffe.segmentation.prediction.admission import check_image
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.scoring.matching import matched, renamed

ALL = "all"


@dataclass(frozen=True)
class Request:
    images: Path
    masks: Sequence[Path]
    choices: Choices
    split: str | None = None
    """Of those that the files have. By default, all are scored together."""
    match: str | None = None
    """`names` or `values`."""
    rename: Sequence[str] = ()
    """Each is OLD=NEW."""

    def __post_init__(self) -> None:
        if self.match not in (None, "names", "values"):
            raise ConfigError(f'match is "{self.match}". Choose names or values.')


class LabelledFiles:
    def __init__(self, samples: list[Sample], notes: list[str]) -> None:
        self.name, self._samples, self.notes = ALL, samples, notes
        self.names = [sample.name for sample in samples]
        self.groups: list[int | str] = [sample.group for sample in samples]

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        loaded = self._samples[index].load()
        return loaded.image, loaded.label


def read_labelled(request: Request, model: Segmenter) -> LabelledFiles:
    choices, card = request.choices, model.card
    legend = Legend.read(model.folder, len(card.classes)) if model.folder else None
    if choices.bands or choices.ranges:
        raise ConfigError("The model has its own bands and ranges. Remove --bands and --range.")
    if legend and request.match != "names" and not choices.class_names:
        choices = replace(choices, numbers=choices.numbers or legend.numbers)
        choices = replace(choices, palettes=choices.palettes or ("colours" if legend.palettes == "colours" else None))
    ranges = card.bands.ranges[:1] if card.bands else []  # So that the survey measures none of its own.
    found = survey(request.images, request.masks, replace(choices, ranges=ranges), for_training=False)
    own = legend.meanings() if legend else {}
    if "none" in (choices.ignore or []):
        own = {value: meant for value, meant in own.items() if meant is not None}
    given = renamed(found.config, request.rename, card.classes)
    meanings, how = matched(found.config, found.held - given.keys(), card, own, request.match)
    meanings |= given
    meanings |= dict.fromkeys(canonical(value) for value in choices.ignore or [] if value != "none")

    def values_of(label: int | None) -> list[int | str]:
        return [value for value, meant in meanings.items() if meant == label]

    classes = [ClassConfig(name, values_of(label)) for label, name in enumerate(card.classes)]
    config = replace(found.config, classes=classes, ignore=values_of(None), val_fraction=0)
    splits = list(dict.fromkeys(pair.split for pair in found.pairs))
    if request.split and request.split not in splits:
        remedy = suggestion(request.split, splits) if splits[1:] else "Leave --split out, to score all the images."
        raise DataError(f'{request.images} has no split "{request.split}". {remedy}')
    pairs = [replace(pair, split="val") for pair in found.pairs if request.split in (None, pair.split)]
    pieces = pieces_of(pairs, config, is_lone=lambda _: False)
    all_or_faults(ordered_attempts(lambda piece: check_image(piece.opened(), card.bands), pieces))
    source = paired_source(config, pairs, describe=lambda *_: card.bands)
    if not any(sample.measures.classes.size for sample in source.samples):
        raise DataError(
            f"Every pixel of the masks for {request.images} is ignored. Give masks with the model's classes."
        )

    shown = {value: "ignored" if meant is None else card.classes[meant] for value, meant in meanings.items()}
    readings = listed((f"{value} is {name}" for value, name in shown.items() if value in found.held), 40)
    notes = [f"Images: {len(source.samples):,}. The masks are read by {how}: {readings}.", *found.notes]
    if splits[1:] and not request.split:
        notes.append(f"They include {' and '.join(splits)}. To score only one of those, pass --split.")
    return LabelledFiles(source.samples, notes)
