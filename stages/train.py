"""Trains the net, or resumes its training. Outside DVC the result is scored too, so this is the script to sweep:

python stages/train.py -m solver.base_lr=0.0003,0.001 seed=1,2
"""

from recaffe.workflow import Stage, run_stage, steps


def build(stage: Stage) -> None:
    dataset, start = stage.input("convert"), stage.input("surgery")
    steps.train_model(stage.config, dataset=dataset, start=start, out=stage.out, tracker=stage.tracker)


if __name__ == "__main__":
    run_stage(__file__, build)
