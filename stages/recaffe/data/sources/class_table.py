"""The config's table of classes, applied to masks. Nothing is guessed here: a value that it lacks is an error."""

from collections import Counter

import numpy as np

from recaffe.data.config import DatasetConfig
from recaffe.data.dataset import ignore_label_for
from recaffe.data.overlays import voc_colour
from recaffe.data.sources.blends import solid, unblend
from recaffe.data.sources.masks import BACKGROUND, BLANK, NODATA, TRANSPARENT, Mask, Value, canonical, is_colour, rgb_of
from recaffe.data.sources.naming import tidy
from recaffe.data.sources.painted import new_colours
from recaffe.errors import ConfigError, DataError, listed

MAX_CLASSES = 4096
"""Scoring keeps a count for each pair of classes, and a net a score for each class at each pixel."""

_MOST_SOLID_BLEND = 100
"""More pixels than this, all of one colour and side by side, were painted and not blended."""


class ClassTable:
    def __init__(self, config: DatasetConfig) -> None:
        self._config = config
        self.names = [tidy(str(entry.name)) for entry in config.classes]
        if not 2 <= len(self.names) <= MAX_CLASSES:
            raise ConfigError(f"dataset.classes has {len(self.names)} entries. List from 2 to {MAX_CLASSES:,} classes.")
        [(name, count)] = Counter(self.names).most_common(1)
        if count > 1 or "" in self.names:
            found = f'"{name}" {count} times' if count > 1 else "a class without a name"
            raise ConfigError(f"dataset.classes has {found}. Give each class one line and a name of its own.")

        self._indices = {name: index for index, name in enumerate(self.names)}
        self.palette = []
        for index, entry in enumerate(config.classes):
            colour = entry.colour or next(filter(is_colour, entry.values), None)
            if colour and not is_colour(colour):
                raise ConfigError(f'dataset.classes: "{entry.name}" has the colour "{colour}". Write it as "#rrggbb".')
            self.palette.append(rgb_of(colour) if colour else voc_colour(index))

        ignore_label = ignore_label_for(len(self.names))
        self._label_type = np.min_scalar_type(ignore_label)
        self._labels: dict[Value, int] = {}
        rows = [*enumerate(entry.values for entry in config.classes), (ignore_label, config.ignore)]
        for label, values in rows:
            for value in values:
                if type(value) not in (int, str):
                    raise ConfigError(
                        f"dataset.classes or ignore has the value {value!r}. Put all but numbers in quotes."
                    )
                if self._labels.setdefault(canonical(value), label) != label:
                    raise ConfigError(f"dataset.classes and ignore give the value {value!r} two meanings. Remove one.")
        leading = {canonical(value) for entry in config.classes for value in entry.values[:1]}
        self._despite_tags = set() if NODATA in self._labels else leading
        """A class's own number stays that class, unless the table says what becomes of nodata."""
        self._labels.setdefault(NODATA, ignore_label)

    def label(self, mask: Mask) -> np.ndarray:
        """H×W class indices, with the ignore label."""
        if self._is_contradicted_by(mask):
            return np.array([self._named_label(mask, value) for value in mask.values], self._label_type)[mask.regions]
        if mask.nodata is not None and mask.nodata not in self._despite_tags:
            mask = mask.with_nodata_named()
        if self._config.palettes == "colours":
            mask = mask.by_colour()
        is_unknown = np.array([value not in self._labels for value in mask.values])
        if self._config.blended_edges and _may_be_blended(mask, is_unknown) and (known := self._painted_values(mask)):
            nearest, is_far = unblend(mask.regions, mask.values, known)
            is_unknown = mask.count(is_far & solid(mask.regions)) > _MOST_SOLID_BLEND
            if new := new_colours(mask, known):
                is_unknown = np.array([value in new for value in mask.values])
            if not is_unknown.any():
                return self._labels_of(known)[nearest]
        if not is_unknown.any():
            return self._labels_of(mask.values)[mask.regions]
        shown = listed([repr(mask.values[region]) for region in np.flatnonzero(is_unknown)], 8)
        remedy = "Add it to dataset.classes or dataset.ignore, or mend the mask."
        if mask.is_annotation and mask.encoding != BLANK and BACKGROUND not in self._labels:
            remedy += f" The files are read as {mask.encoding}; `recaffe init` writes a table of classes for that."
        raise DataError(f"no class has the value {shown}. {remedy}")

    def _is_contradicted_by(self, mask: Mask) -> bool:
        """Whether a prediction's numbers stand for other classes than this table says. Then the file's word wins."""
        stated = [(index, self._indices[name]) for index, name in enumerate(mask.classes) if name in self._indices]
        agrees = [self._labels.get(index) == label for index, label in stated if self._config.classes[label].values]
        return bool(stated) and all(isinstance(value, int) for value in mask.values) and not (agrees and all(agrees))

    def _named_label(self, mask: Mask, value: Value) -> int:
        if value == ignore_label_for(len(mask.classes)):
            return ignore_label_for(len(self.names))
        name = dict(enumerate(mask.classes)).get(int(value), value)
        if name not in self._indices:
            raise DataError(
                f'it is a prediction that holds "{name}", which is no class of the dataset. '
                "Give the class that name, or predict again with a model of the dataset's classes."
            )
        return self._indices[str(name)]

    def _labels_of(self, values: list[Value]) -> np.ndarray:
        return np.array([self._labels[value] for value in values], self._label_type)

    def _painted_values(self, mask: Mask) -> list[Value]:
        """The values that a blended mask may have been painted with: not the small indices of other files."""
        visible = [value for value in self._labels if value == 0 or max(rgb_of(value)) >= 8]
        return visible + ([TRANSPARENT] if TRANSPARENT in self._labels and TRANSPARENT in mask.values else [])


def _may_be_blended(mask: Mask, is_unknown: np.ndarray) -> bool:
    """Not outlines or palette indices, nor a clean mask whose unknown values are all solid, and so new classes."""
    if mask.lossy:
        return True
    if mask.is_annotation or mask.colours or not is_unknown.any():
        return False
    return bool((10 * mask.count(solid(mask.regions)) < mask.count())[is_unknown].any())
