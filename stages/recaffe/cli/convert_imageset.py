"""`recaffe convert_imageset`: Caffe's tool, with its flags, keys and records."""

import logging
import random
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

from recaffe.cli.flags import Flag, parse_flags
from recaffe.data.images import ImageFile, Raster, encode_image, open_image
from recaffe.data.store.records import Converted, write_records
from recaffe.errors import ConfigError, DataError, fault_list, located
from recaffe.formats import datum
from recaffe.formats.blobs import Shape
from recaffe.formats.database import check_new_databases
from recaffe.formats.files import output_folder
from recaffe.formats.lists import Entry, read_list
from recaffe.tools.glog import glog

log = logging.getLogger(__name__)

USAGE = """
usage: recaffe convert_imageset [FLAGS] ROOT LIST DB

Writes the images in LIST, which has a path below ROOT and a label on each line, to the new database DB.
"""

FLAGS = {
    "backend": Flag("lmdb", "lmdb or leveldb"),
    "gray": Flag(False, "store the images in grey"),
    "shuffle": Flag(False, "store them in random order"),
    "seed": Flag(0, "the seed of that order"),
    "resize_width": Flag(0, "resize them to this width"),
    "resize_height": Flag(0, "and to this height"),
    "check_size": Flag(False, "refuse images whose sizes differ"),
    "encoded": Flag(False, "store each image compressed, in its own format"),
    "encode_type": Flag("", "store them compressed, in this format: png, jpg, ..."),
    "label_db": Flag("", "also write the labels, which may then be fractions and several a line, to this database"),
    "skip_unreadable": Flag(False, "leave out the images that cannot be read, where that is otherwise an error"),
}

_FILES_PER_LOG_LINE = 1000
_FORMAT_SUFFIXES = {"JPEG": (".jpg", ".jpeg", ".jpe"), "MPO": (".jpg", ".jpeg", ".jpe"), "TIFF": (".tif", ".tiff")}


def main(arguments: list[str]) -> None:
    flags, paths = parse_flags(arguments, USAGE, FLAGS)
    if len(paths) != 3:
        raise ConfigError(f"Give a root folder, a list file and a new database.\n{USAGE.strip()}")
    root, list_file, database = paths
    outputs = [Path(path) for path in (database, flags.label_db) if path]
    _check(flags)
    check_new_databases(outputs)
    entries = read_list(list_file, any_labels=bool(flags.label_db))
    with glog(flags.minloglevel, flags.log_dir), ExitStack() as stack:
        if flags.shuffle:
            log.info("Shuffling data")
            random.Random(flags.seed).shuffle(entries)
        log.info("A total of %d images.", len(entries))
        folders = [stack.enter_context(output_folder(path)) for path in outputs]
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(0)  # Each image has a thread of its own.
        _write(entries, root, list_file, folders, flags)


def _check(flags: SimpleNamespace) -> None:
    sides = (flags.resize_width, flags.resize_height)
    if any(sides) and (min(sides) <= 0 or 15 * sides[0] * sides[1] > datum.MAX_RECORD_BYTES):
        raise ConfigError("Give both --resize_width and --resize_height, above 0 and small enough for a 2 GB record.")
    if flags.encode_type and not cv2.haveImageWriter(_suffix(flags.encode_type)):
        raise ConfigError(f'--encode_type is "{flags.encode_type}", which is no image format. Give png or jpg.')


def _write(entries: list[Entry], root: str, list_file: str, folders: list[Path], flags: SimpleNamespace) -> None:
    faults: list[tuple[int, str]] = []
    first_shape, count = None, 0
    with closing(write_records(entries, partial(_convert, root, flags), folders, flags.backend)) as outcomes:
        for entry, outcome in zip(entries, outcomes, strict=True):
            if isinstance(outcome, DataError):
                faults.append((entry.line, f"{list_file}:{entry.line}: {outcome}"))
                continue
            first_shape = first_shape or outcome.facts
            if flags.check_size and outcome.facts != first_shape:
                found, expected = (f"{shape[1]}×{shape[0]}" for shape in (outcome.facts, first_shape))
                raise DataError(
                    f"{list_file}:{entry.line}: {entry.path} is {found}, but the first image is {expected}. "
                    "Give --resize_width and --resize_height, or leave out --check_size."
                )
            count += 1
            if count % _FILES_PER_LOG_LINE == 0:
                log.info("Processed %d files.", count)
    messages = [message for _, message in sorted(faults)]
    if faults and not (flags.skip_unreadable and count):
        remedy = "Mend these lines, or leave them out with --skip_unreadable." if count else f'Check the root "{root}".'
        raise DataError(fault_list(messages, remedy, limit=None))
    for message in messages:
        log.warning("Skipped %s", message)
    if count % _FILES_PER_LOG_LINE:
        log.info("Processed %d files.", count)


def _convert(root: str, flags: SimpleNamespace, entry: Entry) -> Converted[Shape]:
    file = open_image(entry.file(root))
    image = file.pixels(flags.gray)
    is_resized = flags.resize_width > 0
    if is_resized:
        image = cv2.resize(image, (flags.resize_width, flags.resize_height))
    with located(file.place):
        if (flags.encoded or flags.encode_type) and image.dtype == np.uint8:
            records = [datum.encoded_record(_encoded(file, image, is_resized, flags), entry.label)]
        else:
            records = [datum.raw_record(image, entry.label)]
    if flags.label_db:
        labels = np.array(entry.labels, np.float32).reshape(-1, 1, 1)
        records.append(datum.from_array(labels).SerializeToString())
    return Converted(entry.path, records, image.shape)


def _encoded(file: Raster, image: np.ndarray, is_resized: bool, flags: SimpleNamespace) -> bytes:
    """The file's own bytes if they decode to `image` in the format asked for, so that no JPEG is compressed twice."""
    own_suffixes = _FORMAT_SUFFIXES.get(file.format, (_suffix(file.format),))
    suffix = _suffix(flags.encode_type) if flags.encode_type else own_suffixes[0]
    if is_resized or suffix not in own_suffixes:
        return encode_image(image, suffix if cv2.haveImageWriter(suffix) and suffix != ".gif" else ".png")
    if isinstance(file, ImageFile) and file.is_plain(flags.gray):
        return file.content
    # Only the channels or the orientation change. Without loss, the pixels are those of the raw mode.
    return encode_image(image, suffix if flags.encode_type else ".png")


def _suffix(format_name: str) -> str:
    return "." + format_name.lower().lstrip(".")
