"""Scores the trained model on val, and on test if there is one."""

from recaffe.workflow import Stage, run_stage, steps


def build(stage: Stage) -> None:
    dataset, model = stage.input("convert"), stage.input("train")
    steps.score_model(stage.config, dataset=dataset, model=model, out=stage.out, tracker=stage.tracker)


if __name__ == "__main__":
    run_stage(__file__, build)
