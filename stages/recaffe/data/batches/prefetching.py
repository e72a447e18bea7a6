"""Making batches ahead of their use."""

import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class Prefetcher[Batch]:
    """`prefetcher[step]` is `make_batch(step)`, and threads meanwhile make the steps that follow.

    Threads suffice because decoding and resizing release the interpreter lock, and they hand arrays over uncopied.
    """

    def __init__(self, make_batch: Callable[[int], Batch], workers: int = 1) -> None:
        self._make_batch = make_batch
        self._depth = workers + 1 if workers else 0
        self._threads = ThreadPoolExecutor(max(workers, 1), thread_name_prefix="loader")
        self._coming: dict[int, Future[Batch]] = {}
        weakref.finalize(self, self._threads.shutdown, wait=False, cancel_futures=True)

    def __getitem__(self, step: int) -> Batch:
        ready = self._coming.pop(step, None)
        ahead = range(step + 1, step + 1 + self._depth)
        for unwanted in self._coming.keys() - ahead:
            self._coming.pop(unwanted).cancel()
        for later in ahead:
            if later not in self._coming:
                self._coming[later] = self._threads.submit(self._make_batch, later)
        return ready.result() if ready else self._make_batch(step)
