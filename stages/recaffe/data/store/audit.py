"""What to know about a dataset before training on it: class counts, gaps, leaks between splits, and a look."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from recaffe.data.dataset import SPLITS
from recaffe.data.overlays import overlay, thumbnail, to_rgb
from recaffe.data.sheets import contact_sheet
from recaffe.data.sources.source import Sample, Source
from recaffe.errors import fault_list, listed

_SHEET_IMAGES = 12
_SHEET_PAIRS_PER_ROW = 3
_SHOWN_NAMES = 10


@dataclass
class SplitFacts:
    class_pixels: list[int]
    images_with: list[list[int]]
    ignored_pixels: int = 0
    names: list[str] = field(default_factory=list)
    groups: list[int] = field(default_factory=list)


class Audit:
    def __init__(self, source: Source) -> None:
        self._source, self.classes, self.palette = source, source.classes, source.palette
        self.splits: dict[str, SplitFacts] = {}
        self._copies: dict[bytes, list[tuple[str, str]]] = defaultdict(list)
        for split in SPLITS:
            for sample in source.split(split):
                self._add(sample)

    def _add(self, sample: Sample) -> None:
        split, name, measures = sample.split, sample.name, sample.measures
        if split not in self.splits:
            self.splits[split] = SplitFacts([0] * len(self.classes), [[] for _ in self.classes])
        facts = self.splits[split]
        position = len(facts.names)
        for index, pixels in zip(measures.classes.tolist(), measures.pixels.tolist(), strict=True):
            facts.class_pixels[index] += pixels
            facts.images_with[index].append(position)
        facts.ignored_pixels += measures.area - int(measures.pixels.sum())
        facts.names.append(name)
        facts.groups.append(sample.group)
        self._copies[measures.digest].append((split, name))

    def report(self) -> str:
        counts = ", ".join(f"{len(facts.names):,} in {split}" for split, facts in self.splits.items())
        warnings = [f"Warning: {warning}" for warning in self.warnings()]
        bands = [f"Bands: {self._source.bands}"] if self._source.bands else []
        return "\n".join([f"Images: {counts}", *bands, *self._source.notes, "", self._table(), "", *warnings]).strip()

    def warnings(self) -> list[str]:
        warnings = []
        for split, facts in self.splits.items():
            if missing := [name for name, pixels in zip(self.classes, facts.class_pixels, strict=True) if not pixels]:
                effect = "learned" if split == "train" else "scored there"
                warnings.append(f"missing from {split}, and so not {effect}: {listed(missing, _SHOWN_NAMES)}")
        leaks = [copies for copies in self._copies.values() if len({split for split, _ in copies}) > 1]
        if leaks:
            lines = [
                "  " + " = ".join(f"{name} ({split})" for split, name in copies[:_SHOWN_NAMES]) for copies in leaks
            ]
            warnings.append(f"images that are in two splits, which flatters the scores:\n{fault_list(lines)}")
        return warnings + self._source.warnings

    def sheet(self) -> np.ndarray:
        """Images beside their overlays, as RGB."""
        samples = [sample for split in self.splits for sample in self._source.split(split)]
        cells = []
        for position in self._sheet_choice():
            sample, loaded = samples[position], samples[position].load()
            cells.append((sample.name, thumbnail(to_rgb(loaded.image))))
            cells.append((sample.split, thumbnail(overlay(loaded.image, loaded.label, self.palette))))
        step = 2 * _SHEET_PAIRS_PER_ROW
        rows = [cells[start : start + step] for start in range(0, len(cells), step)]
        return contact_sheet(rows, self.classes, self.palette)

    def _sheet_choice(self) -> list[int]:
        """Positions among all images: one of each of the rarest classes, then others spread over the dataset."""
        splits = self.splits.values()
        *starts, count = accumulate((len(facts.names) for facts in splits), initial=0)
        holder_counts = [sum(len(facts.images_with[label]) for facts in splits) for label in range(len(self.classes))]
        rarest = sorted(np.flatnonzero(holder_counts), key=holder_counts.__getitem__)
        chosen: list[int] = []
        for label in rarest[: _SHEET_IMAGES // 2]:
            holders = [
                start + index for start, facts in zip(starts, splits, strict=True) for index in facts.images_with[label]
            ]
            if set(chosen).isdisjoint(holders):
                chosen.append(holders[0])
        others = np.delete(np.arange(count), chosen)
        spread = np.linspace(0, len(others) - 1, min(len(others), _SHEET_IMAGES - len(chosen)))
        return sorted(chosen + [int(others[round(place)]) for place in spread])

    def _table(self) -> str:
        rows = [["class"], *([name] for name in self.classes), ["(ignored)"]]
        for split, facts in self.splits.items():
            pixels = [*facts.class_pixels, facts.ignored_pixels]
            images = [*(f"{len(indices):,}" for indices in facts.images_with), ""]
            total = sum(pixels)
            rows[0] += [f"{split} pixels", "share", "images"]
            for row, count, holders in zip(rows[1:], pixels, images, strict=True):
                row += [f"{count:,}", f"{count / total:.2%}", holders]
        return text_table(rows)


def text_table(rows: Sequence[Sequence[str]], left_columns: int = 1) -> str:
    """Aligned columns: text to the left, then numbers to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = enumerate(zip(row, widths, strict=True))
        lines.append("  ".join(cell.ljust(w) if i < left_columns else cell.rjust(w) for i, (cell, w) in cells).rstrip())
    return "\n".join(lines)
