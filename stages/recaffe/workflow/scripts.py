"""Running the `build` functions of a workspace's stage scripts."""

import runpy
import sys
from pathlib import Path

from recaffe import process
from recaffe.errors import ConfigError
from recaffe.outdated import complaint
from recaffe.workflow.code import code_digest
from recaffe.workflow.job import Job
from recaffe.workflow.pipeline import STAGES
from recaffe.workflow.stage import Build, Stage
from recaffe.workflow.tracking.runs import scoring_run
from recaffe.workflow.training import train_or_reuse
from recaffe.workflow.workspace.manifest import Manifest


class Scripts:
    """A sweep goes on with the code that it began with, so the digests are taken once, now."""

    def __init__(self, root: Path, running: dict[str, Build] | None = None) -> None:
        """`running` has the function of the script that the user started."""
        self._paths = {stage: root / "stages" / f"{stage}.py" for stage in STAGES}
        self._functions = dict(running or {})
        self._as_written = Manifest.read(root).scripts
        if outdated := next(filter(None, map(complaint, self._paths.values())), None):
            raise ConfigError(outdated)
        self._digests = {stage: code_digest(path, self._as_written) for stage, path in self._paths.items()}

    def code_digest(self, stage: str) -> str | None:
        return self._digests[stage]

    def build(self, job: Job, stage: str, out: Path) -> None:
        process.claim()
        function = self._function(stage)
        if stage == "train":
            train_or_reuse(job, function, out)
        elif stage == "score":
            with scoring_run(job) as tracker:
                function(Stage(job, stage, out, tracker))
        else:
            function(Stage(job, stage, out))

    def _function(self, stage: str) -> Build:
        path = self._paths[stage]
        if str(path.parent) not in sys.path:  # In a launcher's process. The user's modules lie there.
            sys.path.append(str(path.parent))
        if stage not in self._functions:
            if code_digest(path, self._as_written) != self._digests[stage]:
                raise ConfigError(f"The code of {path} was changed while this ran. Run the same command again.")
            function = runpy.run_path(str(path)).get("build")
            if not callable(function):
                raise ConfigError(f"{path} has no function `build`. Give the stage's function that name.")
            self._functions[stage] = function
        return self._functions[stage]
