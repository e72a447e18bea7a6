"""Config, fingerprints, sweeps, MLflow and workspaces.

The names below are all that a workspace's stage scripts import, so they stay as they are from release to release.
docs/workspaces.md describes them.
"""

from recaffe.workflow import steps
from recaffe.workflow.command import configure, run_stage
from recaffe.workflow.stage import Stage

__all__ = ["Stage", "configure", "run_stage", "steps"]
