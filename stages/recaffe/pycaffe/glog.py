"""Log lines as glog writes them, which Caffe's log parsers read."""

import logging
import os
import sys
import threading
from datetime import datetime

LEVELS = (logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)
"""By glog's numbers."""


class GlogFormatter(logging.Formatter):
    """`I0102 15:04:05.678901  1234 file.py:56] message`, on every line of the message."""

    def format(self, record: logging.LogRecord) -> str:
        time = f"{datetime.fromtimestamp(record.created):%m%d %H:%M:%S.%f}"
        prefix = f"{record.levelname[0]}{time} {threading.get_native_id():5} {record.filename}:{record.lineno}] "
        return "\n".join(prefix + line for line in record.getMessage().split("\n"))


class _StderrHandler(logging.Handler):
    """Follows `sys.stderr`, which scripts and notebooks replace."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def logger() -> logging.Logger:
    """It writes to stderr, as pycaffe does, unless a command or the user has given it a handler."""
    recaffe_logger = logging.getLogger("recaffe")
    if not recaffe_logger.handlers:
        handler = _StderrHandler()
        handler.setFormatter(GlogFormatter())
        recaffe_logger.addHandler(handler)
        recaffe_logger.propagate = False
        level = os.environ.get("GLOG_minloglevel", "")  # noqa: SIM112
        init_log(int(level) if level.isdecimal() else 0)
    return recaffe_logger


def init_log(level: int = 0, stderr: bool = True) -> None:
    """Level 0 logs everything, 1 from warnings up, 2 only errors. The log always goes to stderr."""
    logger().setLevel(LEVELS[min(max(level, 0), 3)])


def log(message: str) -> None:
    logger().info(message, stacklevel=2)
