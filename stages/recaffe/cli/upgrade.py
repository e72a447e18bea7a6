"""`recaffe upgrade`: brings a workspace to the installed version."""

import argparse
from pathlib import Path


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="recaffe upgrade",
        description="Bring a workspace to this version of recaffe. Settings, data, models and edited files are kept.",
    )
    parser.add_argument("folder", type=Path, nargs="?", default=Path(), metavar="DIR", help="by default, this one")
    options = parser.parse_args(arguments)

    from recaffe.workflow.workspace.upgrade import upgrade

    line = None
    for line in upgrade(options.folder.resolve()):
        print(line, flush=True)
    if line is None:
        print("The workspace is up to date.")
