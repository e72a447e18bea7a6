"""`recaffe compute_image_mean`: Caffe's tool, with exact sums."""

import logging
from pathlib import Path

from recaffe.cli.flags import Flag, parse_flags
from recaffe.data.store.mean import compute_mean
from recaffe.errors import ConfigError, DataError, OutputError
from recaffe.formats.blobs import write_blob
from recaffe.formats.database import open_database
from recaffe.tools.glog import glog

log = logging.getLogger(__name__)

USAGE = """
usage: recaffe compute_image_mean [FLAGS] DB [OUT]

Logs the channel means of the database DB, and writes its mean image to the binaryproto OUT.
"""

FLAGS = {"backend": Flag(None, "lmdb or leveldb; by default, whichever DB is", str)}


def main(arguments: list[str]) -> None:
    flags, paths = parse_flags(arguments, USAGE, FLAGS)
    if len(paths) not in (1, 2):
        raise ConfigError(f"Give a database, and perhaps a file to write.\n{USAGE.strip()}")
    database = open_database(paths[0], flags.backend)
    out = Path(paths[1]) if paths[1:] else None
    if out and (out.is_dir() or (out.resolve().parent == database.path.resolve() and out.suffix != ".binaryproto")):
        raise OutputError(f"{out} is a folder, or lies in the database. Give a file such as mean.binaryproto.")
    with glog(flags.minloglevel, flags.log_dir):
        log.info("Starting iteration")
        mean = compute_mean(database)
        log.info("Processed %d files.", len(database))
        if out:
            if mean.image is None:
                raise DataError(
                    f"{mean.mismatch}, so there is no mean image. Convert with --resize_width and --resize_height; "
                    "or leave out the file, and use the logged channel means as mean_value."
                )
            log.info("Write to %s", out)
            write_blob(out, mean.image)
        log.info("Number of channels: %d", len(mean.channel_means))
        for channel, value in enumerate(mean.channel_means):
            log.info("mean_value channel [%d]: %g", channel, value)
