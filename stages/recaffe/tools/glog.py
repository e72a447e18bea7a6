"""Log lines as glog writes them, which Caffe's log parsers read."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from typing import TextIO

from recaffe.errors import OutputError

LEVELS = (logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)
"""By glog's numbers."""


class _Handler(logging.Handler):
    """`I0102 15:04:05.678901  1234 file.py:56] message`, on every line of the message."""

    def __init__(self, *files: TextIO) -> None:
        super().__init__()
        self._files = files

    def emit(self, record: logging.LogRecord) -> None:
        time = f"{datetime.fromtimestamp(record.created):%m%d %H:%M:%S.%f}"
        prefix = f"{record.levelname[0]}{time} {threading.get_native_id():5} {record.filename}:{record.lineno}] "
        for file in sys.stderr, *self._files:  # Scripts and notebooks replace `sys.stderr`.
            print("\n".join(prefix + line for line in record.getMessage().split("\n")), file=file, flush=True)


def logger() -> logging.Logger:
    """It writes to stderr, as pycaffe does, unless the user has given it a handler."""
    if not logging.getLogger("recaffe").handlers:
        _set_up(None)
    return logging.getLogger("recaffe")


@contextmanager
def glog(level: int | None = None, folder: str = "") -> Iterator[None]:
    """For a command: within the block, the log has this level, and also goes to a new file in any folder."""
    ours = logging.getLogger("recaffe")
    with ExitStack() as stack:
        stack.callback(vars(ours).update, handlers=ours.handlers, propagate=ours.propagate)
        stack.callback(ours.setLevel, ours.level)
        path = f"{folder}/recaffe.log.INFO.{datetime.now():%Y%m%d-%H%M%S}.{os.getpid()}"
        try:
            _set_up(level, *[stack.enter_context(open(path, "a", encoding="utf-8"))] if folder else [])  # noqa: PTH123
        except OSError as error:
            raise OutputError(f"Cannot write a log in {folder}: {error.strerror}. Check --log_dir.") from None
        yield


def _set_up(level: int | None, *files: TextIO) -> None:
    ours, chosen = logging.getLogger("recaffe"), os.environ.get("GLOG_minloglevel", "")  # noqa: SIM112
    ours.handlers, ours.propagate = [_Handler(*files)], False
    init_log((int(chosen) if chosen.isdecimal() else 0) if level is None else level)


def init_log(level: int = 0, stderr: bool = True) -> None:
    """Level 0 logs everything, 1 from warnings up, 2 only errors. The log always goes to stderr."""
    logger().setLevel(LEVELS[min(max(level, 0), 3)])


def log(message: str) -> None:
    logger().info(message, stacklevel=2)
