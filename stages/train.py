"""Trains the net, or resumes its training. Outside DVC it scores the result too, so it is the script to sweep:

python stages/train.py -m solver.base_lr=0.0003,0.001 seed=1,2
"""

from pathlib import Path

from recaffe.workflow import ranks
from recaffe.workflow.command import run_stage
from recaffe.workflow.job import Job
from recaffe.workflow.runs import training_run


def build(job: Job, out: Path | None) -> None:
    """Under torchrun every rank comes here, and only rank 0 has an `out`."""
    # These load torch, so not before the config has been checked.
    from recaffe.fcn.recipe import Recipe
    from recaffe.fcn.training import train
    from recaffe.solver.parallel import joined, launch

    config = job.config
    if config.processes > 1 and not ranks.launched():
        launch(config.processes, ranks.arguments(job, out))
        return

    recipe = Recipe(
        config.solver, config.augment, config.loss, config.seed, config.device, config.precision, config.workers
    )
    dataset, start = job.input("convert"), job.input("surgery")
    with joined(config.device), training_run(job, out) as tracker:
        train(recipe, dataset, start, job.work(), out, tracker, owns_process=not job.parent_run)


if __name__ == "__main__":
    run_stage(__file__)
