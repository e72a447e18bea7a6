"""The pipeline's presets, read without Hydra."""

from pathlib import Path

import yaml

from recaffe.data.batches.augmentation import AugmentConfig
from recaffe.segmentation.config import LossConfig, Recipe
from recaffe.solver.config import SolverConfig


def preset(name, **solver):
    sections = yaml.safe_load((Path(__file__).parents[2] / f"conf/solver/{name}.yaml").read_text())
    sections["solver"]["base_lr"] = float(sections["solver"]["base_lr"])  # To plain YAML, 8e-3 is text.
    return Recipe(
        SolverConfig(**sections["solver"] | solver),
        AugmentConfig(**sections["augment"]),
        LossConfig(**sections.get("loss", {})),
    )
