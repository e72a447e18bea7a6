"""The process as a whole. It is ours to tune in a command, a stage, or once a solver steps, and otherwise not."""

import atexit
import gc
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

_claimed = threading.Event()
claim, is_ours = _claimed.set, _claimed.is_set


@contextmanager
def handling(handlers: Mapping[str, Callable[[], object]]) -> Iterator[None]:
    """Of signals by their names, within the block. Only the main thread can have any, and Windows lacks SIGHUP."""
    is_main = threading.current_thread() is threading.main_thread()
    known = {getattr(signal, name): each for name, each in handlers.items() if is_main and hasattr(signal, name)}
    before = {number: signal.signal(number, lambda number, _: known[number]()) for number in known}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def skip_last_collection() -> None:
    """At exit, Python would spend seconds on torch's and MLflow's objects. Not where a user's files may be open."""
    atexit.register(_freeze)


def _freeze() -> None:
    if "triton" not in sys.modules:  # It comes with timm, and would report its own objects as leaks.
        gc.freeze()
