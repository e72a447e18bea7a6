"""Turns images and masks into an image LMDB and a label LMDB per split."""

from recaffe.workflow import Stage, run_stage, steps


def build(stage: Stage) -> None:
    audit = steps.convert_dataset(stage.config, out=stage.out)
    print(audit)


if __name__ == "__main__":
    run_stage(__file__, build)
