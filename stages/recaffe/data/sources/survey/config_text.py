"""A dataset's config as YAML."""

import json
import re
from dataclasses import asdict
from typing import Any

from recaffe.data.config import DatasetConfig

_COMMENTS = {
    "root": "The other paths are relative to this one. local.yaml can say that it lies elsewhere on this machine.",
    "unused_splits": "These are named for splits, and are not read.",
    "val_fraction": "About this share is held out for val. Images that belong together stay on one side.",
    "bands": "The bands to use, numbered from 1. The first three stand for red, green and blue.",
    "ranges": "The lowest and highest value of interest, for all bands or for each.",
    "numbers": "Each object has a number of its own in the masks, and they all become 1.",
    "classes": "One a line, in the order of the model's outputs. Rename at will; to join two, put both values in one.",
    "ignore": "Values that count neither in the loss nor in the scores.",
    "palettes": "What a palette PNG's values are: its indices or its colours.",
    "blended_edges": "Pixels that JPEG or anti-aliasing has blended go to the nearest class around them.",
    "masks_drawn_on": "Where EXIF turns an image: upright, as viewers show it, or as stored.",
}


def config_text(config: DatasetConfig) -> str:
    """The config's settings that differ from the defaults, for a user to read and edit."""
    defaults = asdict(DatasetConfig())
    lines = []
    for key, value in asdict(config).items():
        if value == defaults[key] and key not in ("name", "images", "ignore"):
            continue
        if key in _COMMENTS:
            lines += ["", f"# {_COMMENTS[key]}"]
        if key == "classes":
            lines += ["classes:", *(f"  - {_flow(entry)}" for entry in value)]
        else:
            lines.append(f"{key}: {_flow(value)}")
    return "\n".join(lines) + "\n"


def _flow(value: Any) -> str:
    """YAML on one line. Text is quoted, so that "no" or "010" stays text, and kept from OmegaConf's interpolation."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items() if item is not None) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, str):
        value = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    if value == "???":  # OmegaConf's mark for a missing value has no escape, and the class table strips spaces.
        value += " "
    return json.dumps(value, ensure_ascii=False)
