"""How a model's training went, as its folder tells."""

import json
from dataclasses import dataclass
from pathlib import Path

from recaffe.formats.files import read_json, read_text
from recaffe.segmentation.model_folder import KEPT

Rows = list[dict[str, float]]


@dataclass(frozen=True)
class History:
    """It is empty for a folder that a user's own train script has filled."""

    curves: Rows
    val: Rows
    kept: int
    """The iteration whose weights the folder has, or 0 if it does not tell."""

    @classmethod
    def read(cls, model: Path) -> "History":
        curves, val = _rows(model / "curves.json"), _rows(model / "val.json")
        if (model / KEPT).exists():
            return cls(curves, val, read_json(model / KEPT)["iteration"])
        # Earlier releases did not write it down. They kept the best, and of equals the last.
        best = max(reversed(val), key=lambda row: row.get("mean_iu", 0), default={"iteration": 0})
        return cls(curves, val, int(best["iteration"]))


def _rows(path: Path) -> Rows:
    try:
        rows = json.loads(read_text(path)) if path.exists() else []
        return [row for row in rows if isinstance(row, dict) and "iteration" in row]
    except (ValueError, TypeError):  # A user's own script has written something else.
        return []
