"""Around the train script: it runs only if no training with its identity has finished, and then goes on with that."""

from dataclasses import replace
from pathlib import Path

from recaffe.segmentation.model_folder import WEIGHTS, describe_anew
from recaffe.workflow import ranks
from recaffe.workflow.identity import Identity
from recaffe.workflow.job import Job
from recaffe.workflow.places import shown
from recaffe.workflow.stage import Build, Stage
from recaffe.workflow.tracking.runs import training_run
from recaffe.workflow.trainings import Training, Trainings


def train_or_reuse(job: Job, build: Build, out: Path) -> None:
    wanted = Identity.of(job)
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
        training.finish(job.places.digest_cache)
