"""`recaffe inspect`: says what a dataset, a database, a mean file, a net or a caffemodel holds."""

import argparse
from collections.abc import Callable
from pathlib import Path

from recaffe.cli import descriptions
from recaffe.data.dataset import Dataset
from recaffe.data.images import read_image
from recaffe.data.overlays import to_rgb, write_picture
from recaffe.data.sources.listings import is_list
from recaffe.data.sources.loading import paired_source
from recaffe.data.sources.readers import FORMATS
from recaffe.data.sources.survey import Choices, Survey, survey
from recaffe.data.store.audit import Audit
from recaffe.errors import ConfigError, FormatError, OutputError
from recaffe.formats.database import backend_of
from recaffe.formats.files import read_text

_BY_SUFFIX: dict[str, Callable[[Path], str]] = {
    ".binaryproto": descriptions.mean_file,
    ".caffemodel": descriptions.caffemodel,
    ".h5": descriptions.caffemodel,
    ".mdb": lambda path: descriptions.database(path.parent),
    ".protobin": descriptions.net,
    ".prototxt": descriptions.net,
    ".pbtxt": descriptions.net,
    ".pt": descriptions.net,
}


def add_dataset_arguments(parser: argparse.ArgumentParser) -> None:
    """Those that `init`, `inspect` and `score` share."""
    add = parser.add_argument_group("your own dataset").add_argument
    add("--images", type=Path, metavar="DIR", help="the folder of images, an export's root, or a list of pairs")
    add(
        "--masks",
        type=Path,
        nargs="+",
        default=[],
        metavar="PATH",
        help="folders or files of masks or annotations, or lists of pairs (default: among the images)",
    )
    add("--class-names", type=Path, metavar="FILE", help="one class a line, perhaps with its number or colour")
    add("--ignore", nargs="+", metavar="VALUE", help="mask values to leave out of the loss and the scores, or `none`")
    add("--mask-suffix", default="", metavar="TEXT", help="use only the masks whose names end in this")
    add("--skip-unpaired", action="store_true", help="leave out images without a mask, and masks without an image")
    add("--unpaired-as-background", action="store_true", help="images without a mask show only background")
    add("--format", default="auto", metavar="NAME", help=f"{', '.join(FORMATS)}, or your own reader's .py file")
    add("--read-as", default="", metavar="TEXT", help="the order of run lengths, or the attribute or variable to read")
    add("--numbers", choices=["classes", "objects"], help="what a mask's values tell apart")
    add("--palettes", choices=["indices", "colours"], help="what means the same in every palette PNG")
    add("--masks-drawn-on", choices=["upright", "stored"], help="for images that EXIF turns")
    add("--bands", type=int, nargs="+", default=[], metavar="N", help="those to use, from 1; red, green and blue first")
    add(
        "--range",
        dest="ranges",
        type=float,
        nargs=2,
        action="append",
        default=[],
        metavar=("LOW", "HIGH"),
        help="the values of interest, once for all bands or once for each (default: measured)",
    )
    add("--group", default="auto", metavar="RULE", help="what stays on one side: a pattern, FILE.csv:COLUMN, or `none`")


def survey_from(options: argparse.Namespace, name: str, for_training: bool = True) -> Survey:
    if options.images is None:
        raise ConfigError("--masks needs --images. Give the folder of images too.")
    return survey(options.images, options.masks, choices_from(options), name, for_training)


def choices_from(options: argparse.Namespace) -> Choices:
    return Choices(**{field: getattr(options, field) for field in Choices.__dataclass_fields__})


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("recaffe inspect", description=__doc__.partition(": ")[2].capitalize())
    parser.add_argument("paths", type=Path, nargs="*", metavar="PATH", help="a file or folder of any of these kinds")
    parser.add_argument("--sheet", type=Path, metavar="FILE.png", help="write a dataset's contact sheet of overlays")
    add_dataset_arguments(parser)
    options = parser.parse_args(arguments)
    if not (options.paths or options.images or options.masks):
        raise ConfigError("Give a path, or --images and --masks. `recaffe inspect --help` lists the arguments.")
    if options.sheet and (options.sheet.suffix.lower() not in (".png", ".jpg") or options.sheet.exists()):
        raise OutputError(f"Cannot write the sheet to {options.sheet}. Give a new file that ends in .png or .jpg.")
    if options.images or options.masks:
        _raw_dataset(options)
    for path in options.paths:
        _describe(path, options)


def _describe(path: Path, options: argparse.Namespace) -> None:
    if not path.exists():
        raise FormatError(f"{path} does not exist. Check the path.")
    if backend_of(path):
        print(descriptions.database(path))
    elif (path / "audit.txt").is_file():
        _converted_dataset(path, options.sheet)
    elif (path / "deploy.prototxt").is_file():
        print(descriptions.net(path / "deploy.prototxt"))
    elif path.is_dir() and (databases := [folder for folder in sorted(path.iterdir()) if backend_of(folder)]):
        means = map(descriptions.mean_file, path.glob("*.binaryproto"))
        print(*map(descriptions.database, databases), *means, sep="\n\n")
    elif path.is_dir() or is_list(path) or path.suffix.lower() in (".json", ".xml"):
        images = path if path.is_dir() else path.parent
        _raw_dataset(argparse.Namespace(**vars(options) | {"images": images, "masks": [path]}))
    elif path.suffix.lower() in _BY_SUFFIX:
        print(_BY_SUFFIX[path.suffix.lower()](path))
    else:
        raise FormatError(f"{path} is of no known kind. Give a folder, or a file that ends in {', '.join(_BY_SUFFIX)}.")


def _raw_dataset(options: argparse.Namespace) -> None:
    """Unpaired files are reported here, where `init` would refuse them."""
    found = survey_from(argparse.Namespace(**vars(options) | {"skip_unpaired": True}), "own", for_training=False)
    print(found.report, end="\n\n")
    audit = Audit(paired_source(found.config, found.pairs))
    print(audit.report())

    if options.sheet:
        write_picture(options.sheet, audit.sheet())
    print(f"\nOverlays: {options.sheet or 'pass --sheet FILE.png to see them'}")


def _converted_dataset(folder: Path, sheet: Path | None) -> None:
    print(f'{folder}: the dataset "{Dataset(folder).name}"\n{read_text(folder / "audit.txt")}')
    if sheet:
        write_picture(sheet, to_rgb(read_image(folder / "audit.png")))
    print(f"Overlays: {sheet or folder / 'audit.png'}")
