"""Telling whether an MLflow run has scores already, and whether a new scoring agrees with them."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recaffe.data.dataset import SPLITS
from recaffe.formats.files import read_text
from recaffe.segmentation.tracker import FINAL
from recaffe.workflow.digests import value_digest

OUTCOME_TAG, TRAINED_IN_TAG = "digest.scores", "trained_in_run"


@dataclass
class Scoring:
    method: str
    """A digest of what decides the scores, other than the weights."""
    own_title: str
    """For a run of its own, should it need one."""
    outcome: str = ""
    """A digest of the method and the scores. Empty unless it has succeeded."""
    mean_ius: dict[str, float] = field(default_factory=dict)
    """By split."""

    def conclude(self, metrics_file: Path) -> None:
        text = read_text(metrics_file) if metrics_file.exists() else ""
        self.outcome = value_digest([self.method, text])
        with suppress(ValueError, KeyError, TypeError, AttributeError):  # A user's own script may write any shape.
            self.mean_ius = {split: each["mean_iu"] for split, each in json.loads(text).items() if split in SPLITS}

    def contradicts(self, run: Any) -> bool:
        """For a run that is scored. Those of earlier releases have no digest, so their figures are compared."""
        if not self.outcome:
            return False
        if OUTCOME_TAG in run.data.tags:
            return run.data.tags[OUTCOME_TAG] != self.outcome
        theirs = {split: run.data.metrics.get(f"{FINAL}{split}/mean_iu") for split in self.mean_ius}
        return not theirs or theirs != self.mean_ius


def is_scored(run: Any) -> bool:
    return OUTCOME_TAG in run.data.tags or (run.info.status == "FINISHED" and "fingerprint.score" in run.data.tags)
