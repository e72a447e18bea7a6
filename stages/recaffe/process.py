"""The process as a whole. It is ours to tune in a command, a stage, or once a solver steps, and otherwise not."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

_claimed = threading.Event()
claim, is_ours = _claimed.set, _claimed.is_set


@contextmanager
def handling(handlers: Mapping[int, Callable[[], object]]) -> Iterator[None]:
    """Of signals, within the block. Only the main thread can have any."""
    numbers = handlers if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: handlers[number]()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
