"""Reading a converted dataset: `<split>/images`, `<split>/labels` and dataset.json."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np

from recaffe.data.inputs import Bands
from recaffe.errors import FormatError, located
from recaffe.formats import datum
from recaffe.formats.database import open_database
from recaffe.formats.files import PathLike, read_json

SPLITS = ("train", "val", "test")


def ignore_label_for(class_count: int) -> int:
    return 255 if class_count <= 255 else 65535


class Labelled(Protocol):
    """What can be scored."""

    name: str
    names: list[str]
    groups: list[int | str]
    """Images that belong together have the same."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]: ...


class Split:
    """Images and their labels by index. Safe to share between threads; it caches nothing."""

    def __init__(self, folder: Path, facts: dict[str, Any]) -> None:
        self.folder, self.name = folder, folder.name
        self.names: list[str] = facts["names"]
        self.groups: list[int | str] = facts.get("groups") or [f"{self.name} {name}" for name in self.names]
        self.class_pixels: list[int] = facts["class_pixels"]
        self.ignored_pixels: int = facts["ignored_pixels"]
        self.images_with: list[list[int]] = facts["images_with"]
        """Per class, the indices of the images that hold it."""
        self._images = open_database(folder / "images")
        self._labels = open_database(folder / "labels")
        if not len(self._images) == len(self._labels) == len(self.names):
            raise FormatError(f"{folder}: the databases do not match dataset.json. Convert the dataset again.")

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self.image(index), self.label(index)

    def image(self, index: int) -> np.ndarray:
        """H×W×C, as uint8 or float32."""
        with located(f"{self.folder}, {self.names[index]}"):
            return np.ascontiguousarray(datum.decode(self._images[index])[0].transpose(1, 2, 0))

    def label(self, index: int) -> np.ndarray:
        """H×W, as uint8 or uint16."""
        with located(f"{self.folder}, {self.names[index]}"):
            [label], _ = datum.decode(self._labels[index])
        return label.astype(np.uint8 if label.dtype == np.uint8 else np.uint16)


class Dataset:
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        facts = read_json(self.folder / "dataset.json")
        try:
            self.name: str = facts["name"]
            self.classes: list[str] = facts["classes"]
            self.palette: list[tuple[int, int, int]] = [(red, green, blue) for red, green, blue in facts["palette"]]
            self.ignore_label: int = facts["ignore_label"]
            self.bands = Bands(**facts["bands"]) if "bands" in facts else None
            """None for photographs."""
            self.splits = {name: Split(self.folder / name, split) for name, split in facts["splits"].items()}
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise FormatError(
                f"{self.folder / 'dataset.json'} is damaged ({error!r}). Convert the dataset again."
            ) from None
