"""Running the `build` functions of a workspace's stage scripts."""

import runpy
import sys
from dataclasses import replace
from pathlib import Path

from recaffe import process
from recaffe.errors import ConfigError
from recaffe.outdated import complaint
from recaffe.segmentation.model_folder import WEIGHTS, describe_anew
from recaffe.workflow import ranks
from recaffe.workflow.code import code_digest, forget_modules
from recaffe.workflow.identity import Identity
from recaffe.workflow.job import EDITED, Job
from recaffe.workflow.pipeline import STAGES
from recaffe.workflow.places import shown
from recaffe.workflow.stage import Build, Stage
from recaffe.workflow.tracking.runs import log_model, scoring_run, training_run
from recaffe.workflow.trainings import Training, Trainings
from recaffe.workflow.workspace.manifest import Manifest


class Scripts:
    """A sweep goes on with the code that it began with, so the digests are taken once, now."""

    def __init__(self, root: Path, running: dict[str, Build] | None = None) -> None:
        """`running` has the function of the script that the user started."""
        self._paths = {stage: root / "stages" / f"{stage}.py" for stage in STAGES}
        self._functions = dict(running or {})
        self._first_digests: dict[str, object] = {}
        """Of the user's loss and augmentation, by where they are."""
        self._only_scores = "score" in self._functions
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
            if self._only_scores:
                _refuse_to_train(job)
            named, digest = job.config.functions(), job.digests_of(stage).get("functions")
            if self._first_digests.setdefault(str(named), digest) != digest:  # A ranking must not mix two losses.
                raise ConfigError(EDITED)
            forget_modules(named, job.places)
            _train_or_reuse(job, function, out)
        elif stage == "score":
            with scoring_run(job, out) as tracker:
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


def _refuse_to_train(job: Job) -> None:
    trainings, wanted = Trainings(job.places), Identity.of(job)
    if not trainings.has_finished(wanted):
        causes = min((each.identity.causes(wanted) for each in trainings if each.files), key=len, default=[])
        nearest = f" The nearest differs in {', '.join(causes)}." if causes else ""
        raise ConfigError(
            f"No model has been trained with these settings.{nearest} To score a model on other data, run "
            "`recaffe score artifacts/train --images DIR --masks DIR --out DIR`. To train one, run stages/train.py."
        )


def _train_or_reuse(job: Job, build: Build, out: Path) -> None:
    """The script runs only if no training with its identity has finished, and then goes on with any that has begun."""
    wanted = Identity.of(job)
    _warn_of_seen_fold(job, wanted)
    with ranks.leading(job) as tell, Trainings(job.places).claimed(wanted) as training:
        training.identity = identity = training.identity.answering(wanted)
        tell(training.files is None)
        if training.files is None:
            training.identity = replace(identity, device=wanted.device, precision=wanted.precision)
            _train(job, build, training)
        else:
            print(
                f"Nothing that decides the weights has changed, so the model in {shown(training.folder)} is reused. "
                f"It was trained on {identity.device} in {identity.precision}."
            )
        copy = training.copied_to(out)
        describe_anew(out, job.input("surgery"), job.input("convert"))
        copy.finish(job.places.digest_cache)


def _warn_of_seen_fold(job: Job, wanted: Identity) -> None:
    """A model does not list its images, so one from a dataset in the same place may also be another project's."""
    if not (job.config.folds and job.config.model.weights):
        return
    weights = Path(job.config.model.weights)
    if start := Training.read(weights if weights.is_dir() else weights.parent):
        is_same_data = start.identity.background.get("dataset.root") == wanted.background["dataset.root"]
        if is_same_data and any(start.identity.settings.get(key) != wanted.settings[key] for key in ("folds", "fold")):
            print(
                f"recaffe: warning: {shown(start.folder)} has probably learned from this fold's images, which makes "
                "its score too high. With folds, start from weights that have seen none of the images.",
                file=sys.stderr,
            )


def _train(job: Job, build: Build, training: Training) -> None:
    print(f"The snapshots and the best model so far will be in {shown(training.folder)}", flush=True)
    with training_run(job, training) as tracker:
        try:
            if job.config.processes > 1 and not ranks.launched():
                ranks.launch(job, training.folder, tracker)
            else:
                build(Stage(job, "train", training.folder, tracker))
        except BaseException:
            if (training.folder / WEIGHTS).exists():
                print(f"The best model so far is in {shown(training.folder)}, which `recaffe predict` takes.")
            raise
        log_model(job, training.folder, tracker)
        training.finish(job.places.digest_cache)
