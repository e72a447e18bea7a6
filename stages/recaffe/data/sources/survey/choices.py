"""What a user can tell the survey, where the files alone do not."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Choices:
    """Each is a flag of `recaffe init` and `recaffe inspect`. None leaves it to the survey."""

    class_names: Path | None = None
    ignore: list[str] | None = None
    mask_suffix: str = ""
    skip_unpaired: bool = False
    palettes: str | None = None
    masks_drawn_on: str | None = None
