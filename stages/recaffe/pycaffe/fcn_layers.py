"""The data layers of the FCN reference. Each gives one whole image a pass, in BGR less a mean, and its labels."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from recaffe.data.images import ImageFile
from recaffe.errors import DataError, NetError
from recaffe.formats.lists import numbered_lines
from recaffe.formats.matlab import read_matrix
from recaffe.formats.prototxt import parse_param_str
from recaffe.pycaffe.python_layer import Layer, LayerBlob
from recaffe.pycaffe.settings import next_seed

VOID = 255


class SegDataLayer(Layer):
    """A split whose name contains `train` is drawn at random, with replacement, unless `randomize` is off."""

    keys: ClassVar[tuple[str, ...]]
    """What `param_str` must have besides `split`. The first is the dataset's folder."""
    lists: ClassVar[str] = ""
    """Where the lists of ids are, in that folder."""
    top_count = 2

    def setup(self, bottom: Sequence[LayerBlob], top: Sequence[LayerBlob]) -> None:
        self.options = parse_param_str(self.param_str)
        if missing := [key for key in (*self.keys, "split") if key not in self.options]:
            raise NetError(f"has no {' and no '.join(missing)} in its param_str. Add what is missing.")
        if wrong := [key for key in (*self.keys, "split", "seed") if not _suits(key, self.options.get(key))]:
            raise NetError(
                f"has {wrong[0]} {self.options[wrong[0]]!r:.200} in its param_str. Give folders and the split as text, "
                "the mean as three numbers, tops as a list of names, and the seed as a number."
            )
        self.root, split = Path(self.options[self.keys[0]]), self.options["split"]
        self.prepare()
        if bottom or len(top) != self.top_count:
            raise NetError(f"has {len(bottom)} bottom and {len(top)} top blobs. Give it none and {self.top_count}.")
        listing = self.root / self.lists / f"{split}.txt"
        self.indices = [line for _, line in numbered_lines(listing)]
        if not self.indices:
            raise DataError(f"{listing} is empty. List one id a line.")
        seed = self.options.get("seed")
        shuffles = self.options.get("randomize", True) and "train" in split
        self._draws = random.Random(next_seed() if seed is None else seed) if shuffles else None
        self.idx = -1
        self._advance()

    def prepare(self) -> None:
        """Runs once `options` and `root` are known."""

    def load(self, name: str) -> list[np.ndarray]:
        """For each top, C×H×W or H×W."""
        raise NotImplementedError

    def reshape(self, bottom: Sequence[LayerBlob], top: Sequence[LayerBlob]) -> None:
        self._arrays = self.load(self.indices[self.idx])
        for blob, array in zip(top, self._arrays, strict=True):
            blob.reshape(*(1,) * (4 - array.ndim), *array.shape)

    def forward(self, bottom: Sequence[LayerBlob], top: Sequence[LayerBlob]) -> None:
        for blob, array in zip(top, self._arrays, strict=True):
            blob.data[...] = array
        self._advance()

    def _advance(self) -> None:
        count = len(self.indices)
        self.idx = self._draws.randrange(count) if self._draws else (self.idx + 1) % count


class VOCSegDataLayer(SegDataLayer):
    keys = ("voc_dir", "mean")
    lists = "ImageSets/Segmentation"

    def load(self, name: str) -> list[np.ndarray]:
        image = _colour(self.root / f"JPEGImages/{name}.jpg", self.options["mean"])
        return [image, _plane(self.root / f"SegmentationClass/{name}.png")]


class SBDDSegDataLayer(SegDataLayer):
    keys = ("sbdd_dir", "mean")

    def load(self, name: str) -> list[np.ndarray]:
        image = _colour(self.root / f"img/{name}.jpg", self.options["mean"])
        return [image, read_matrix(self.root / f"cls/{name}.mat", "GTcls.Segmentation")]


class NYUDSegDataLayer(SegDataLayer):
    keys = ("nyud_dir", "tops")

    def prepare(self) -> None:
        self.top_count = len(self.options["tops"])
        if not set(self.options["tops"]) <= {"color", "depth", "hha", "label"}:
            raise NetError(
                f"has the tops {self.options['tops']} in its param_str. Choose from color, depth, hha, label."
            )

    def load(self, name: str) -> list[np.ndarray]:
        return [self._load(kind, f"img_{name}") for kind in self.options["tops"]]

    def _load(self, kind: str, stem: str) -> np.ndarray:
        match kind:
            case "color":
                return _colour(self.root / f"data/images/{stem}.png", (116.190, 97.203, 92.318))
            case "hha":
                return _colour(self.root / f"data/hha/{stem}.png", (132.431, 94.076, 118.477), reverse=False)
            case "depth":
                return np.log(_plane(self.root / f"data/depth/{stem}.png"), dtype=np.float32) - 7.844
        return _from_zero(read_matrix(self.root / f"segmentation/{stem}.mat", "segmentation"))


class SIFTFlowSegDataLayer(SegDataLayer):
    keys = ("siftflow_dir",)
    top_count = 3

    def load(self, name: str) -> list[np.ndarray]:
        stem = f"spatial_envelope_256x256_static_8outdoorcategories/{name}"
        labels = [_from_zero(read_matrix(self.root / f"{kind}Labels/{stem}.mat", "S")) for kind in ("Semantic", "Geo")]
        return [_colour(self.root / f"Images/{stem}.jpg", (114.578, 115.294, 108.353)), *labels]


class PASCALContextSegDataLayer(SegDataLayer):
    """The 59 common classes count from 1, and all the others are class 0."""

    keys = ("voc_dir", "context_dir")
    lists = "ImageSets/Main"
    spellings: ClassVar = {"diningtable": "table", "bedcloth": "bedclothes", "clothes": "cloth"}
    """Where the short list differs from the long one."""

    def prepare(self) -> None:
        self.root, self.context = self.root / "VOC2010", Path(self.options["context_dir"])
        every = _class_names(self.context / "labels.txt")
        common = [self.spellings.get(name, name) for name in _class_names(self.context / "59_labels.txt")]
        if unknown := [name for name in common if name not in every]:
            raise DataError(
                f"{self.context}/labels.txt lacks {', '.join(unknown)}, which 59_labels.txt has. Get both again."
            )
        self.classes = np.zeros(len(every) + 2, np.uint8)
        self.classes[[every.index(name) + 1 for name in common]] = range(1, len(common) + 1)

    def load(self, name: str) -> list[np.ndarray]:
        labels = read_matrix(self.context / f"trainval/{name}.mat", "LabelMap")
        image = _colour(self.root / f"JPEGImages/{name}.jpg", (104.007, 116.669, 122.679))
        return [image, self.classes.take(labels.astype(np.intp), mode="clip")]


def _suits(key: str, value: Any) -> bool:
    items = value if isinstance(value, list | tuple) else [value]
    match key:
        case "mean":
            return len(items) in (1, 3) and all(isinstance(item, int | float) for item in items)
        case "tops":
            return items is value and all(isinstance(item, str) for item in items)
        case "seed":
            return isinstance(value, int | float | str | None)
    return isinstance(value, str)


def _pixels(path: Path, mode: str | None = None) -> np.ndarray:
    """As stored: the labels were drawn without regard to EXIF, and a palette image gives its indices."""
    picture = ImageFile.read(path).picture()
    return np.asarray(picture.convert(mode) if mode else picture)


def _colour(path: Path, mean: Sequence[float], reverse: bool = True) -> np.ndarray:
    pixels = _pixels(path, "RGB").transpose(2, 0, 1)
    return (pixels[::-1] if reverse else pixels) - np.array(mean, np.float32).reshape(-1, 1, 1)


def _plane(path: Path) -> np.ndarray:
    if (pixels := _pixels(path)).ndim != 2:
        raise DataError(f"{path} is a colour image. Save one number for each pixel, in a grey or palette PNG.")
    return pixels


def _from_zero(labels: np.ndarray) -> np.ndarray:
    """These datasets count their classes from 1, and leave unlabelled pixels below that."""
    return np.where(labels > 0, labels - 1, VOID)


def _class_names(path: Path) -> list[str]:
    return [line.rpartition(":")[2].replace(" ", "") for _, line in numbered_lines(path)]
