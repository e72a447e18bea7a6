"""Writes the net for the dataset's classes, and its starting weights."""

from recaffe.workflow import Stage, run_stage, steps


def build(stage: Stage) -> None:
    steps.prepare_model(stage.config, dataset=stage.input("convert"), mean=stage.input("mean"), out=stage.out)


if __name__ == "__main__":
    run_stage(__file__, build)
