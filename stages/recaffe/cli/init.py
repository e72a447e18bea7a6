"""`recaffe init DIR [--images DIR --masks PATH]`: a workspace that is ready for `dvc repro`."""

import argparse
import shlex
from pathlib import Path

from recaffe.cli.inspect import add_dataset_arguments, survey_from
from recaffe.errors import ConfigError
from recaffe.formats.files import read_text
from recaffe.workflow.places import LOCAL, local_text
from recaffe.workflow.workspace import fitting, schedule
from recaffe.workflow.workspace.creation import check_free, new_files, write_workspace

DATASET = "own"
DATASET_FILE = f"conf/dataset/{DATASET}.yaml"
READER_FILE = "stages/reader.py"
DATA_FOLDER = f"data/{DATASET}"


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="recaffe init",
        description="Write a workspace. With --images and --masks it trains on those; without, on generated shapes.",
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="the workspace; nothing in it is overwritten")
    add_dataset_arguments(parser)
    parser.add_argument(
        "--model", metavar="NAME", help=f"a preset such as resnet18, or hf://timm/NAME (default: {fitting.MODEL})"
    )
    parser.add_argument(
        "--minutes", type=float, metavar="N", help=f"for training, on this machine (default: {schedule.MINUTES})"
    )
    options = parser.parse_args(arguments)
    _check_recipe(options)

    files = new_files()
    check_free(options.folder, files)  # Before the data is read, which can take minutes.
    if options.images or options.masks:
        texts = _files_for_data(options, files["params.yaml"].decode())
        files.update({name: text.encode() for name, text in texts.items()})
    write_workspace(options.folder, files)
    print(f"Wrote a workspace. To train and score:\n\n  cd {shlex.quote(str(options.folder))} && dvc repro")


def _check_recipe(options: argparse.Namespace) -> None:
    if options.minutes is not None and not 0 < options.minutes < 1e6:
        raise ConfigError(f"--minutes is {options.minutes:g}. Give a number above 0, such as 30.")
    if (options.model or options.minutes) and not (options.images or options.masks):
        raise ConfigError("--model and --minutes fit a recipe to your own data. Give --images and --masks too.")
    if options.model:
        fitting.presets_for(options.model)


def _files_for_data(options: argparse.Namespace, params: str) -> dict[str, str]:
    workspace = options.folder.resolve()
    for source in filter(None, [options.images, *(options.masks or [])]):
        if workspace.is_relative_to(Path(source).resolve()):
            raise ConfigError(
                f"{options.folder} is inside {source}, so the pictures that it makes would be taken for data. "
                "Put the workspace beside that folder."
            )

    survey = survey_from(options, DATASET)
    root, local = Path(survey.config.root).resolve(), {}
    if root.is_relative_to(workspace):  # The data then moves with the workspace.
        survey.config.root = root.relative_to(workspace).as_posix()
    else:  # Where it lies is a fact of this machine, which Git must not hand to a colleague.
        survey.config.root, local = DATA_FOLDER, {LOCAL: local_text({DATA_FOLDER: str(root)})}
    if survey.config.format.endswith(".py"):
        local[READER_FILE], survey.config.format = read_text(survey.config.format), READER_FILE
    print(survey.report)

    fit = fitting.fit_recipe(survey, options.model or fitting.MODEL, options.minutes)
    print(f"\nThe classes are in {DATASET_FILE}. Check them, and edit what is wrong.")
    print(fit.report())
    if LOCAL in local:
        print(f"The images stay where they are. The config calls that place {DATA_FOLDER}, and {LOCAL} leads to it.")
    return {
        **local,
        DATASET_FILE: survey.yaml(),
        "params.yaml": fit.params_text(params, DATASET),
    }
