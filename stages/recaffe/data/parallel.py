"""Work on many files at once. Decoders release the interpreter's lock, so threads are enough."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from recaffe.errors import DataError, FormatError, fault_list

_MOST_WORKERS = 16


def worker_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_WORKERS)


def ordered_map[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, in threads. It works only a few items ahead, so memory does not grow with their number."""
    workers = worker_count()
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 4 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def ordered_attempts[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result | DataError]:
    """A bad item gives its error as its result, so that the user can hear of them all at once."""

    def attempt(item: Item) -> Result | DataError:
        try:
            return function(item)
        except (DataError, FormatError) as error:
            return DataError(str(error))  # Without the traceback, which would keep the item's pixels alive.

    return ordered_map(attempt, items)


def all_or_faults[Result](outcomes: Iterable[Result | DataError]) -> list[Result]:
    """The results of `ordered_attempts`, or one error that lists its errors."""
    results, faults = [], []
    for outcome in outcomes:
        if isinstance(outcome, DataError):
            faults.append(str(outcome))
        else:
            results.append(outcome)
    if faults:
        raise DataError(fault_list(faults))
    return results
