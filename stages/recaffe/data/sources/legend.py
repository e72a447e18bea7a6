"""What a dataset's mask values meant. A model keeps this, so that new masks can be read as its own were."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from recaffe.data.config import DatasetConfig
from recaffe.data.sources.masks import Value, canonical
from recaffe.errors import FormatError
from recaffe.formats.files import read_json, write_json

LEGEND = "masks.json"


@dataclass(frozen=True)
class Legend:
    values: list[list[Value]]
    """For each class."""
    ignore: list[Value] = field(default_factory=list)
    numbers: str = "classes"
    palettes: str = "indices"

    @classmethod
    def of(cls, config: DatasetConfig) -> "Legend":
        values = [list(map(canonical, entry.values)) for entry in config.classes]
        return cls(values, list(map(canonical, config.ignore)), config.numbers, config.palettes)

    @classmethod
    def read(cls, folder: Path, classes: int) -> "Legend | None":
        """None for generated data, and for a model of release 0.1.0."""
        if not (folder / LEGEND).exists():
            return None
        try:
            legend = cls(**read_json(folder / LEGEND))
            if len(legend.values) == classes and legend.meanings():
                return legend
        except TypeError:
            pass
        raise FormatError(f"{folder / LEGEND} needs a list of values for each class. Restore the file, or delete it.")

    def write(self, folder: Path) -> None:
        write_json(folder / LEGEND, asdict(self))

    def meanings(self) -> dict[Value, int | None]:
        """Each value's class, or None if it is ignored."""
        meant: dict[Value, int | None] = dict.fromkeys(self.ignore)
        return meant | {value: index for index, values in enumerate(self.values) for value in values}
