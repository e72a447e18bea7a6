"""Computes the training split's channel means, and its mean image when all sizes agree."""

from recaffe.workflow import Stage, run_stage, steps


def build(stage: Stage) -> None:
    steps.compute_mean(dataset=stage.input("convert"), out=stage.out)


if __name__ == "__main__":
    run_stage(__file__, build)
