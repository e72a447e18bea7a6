"""`caffe.Timer`."""

import time

import torch

from recaffe.pycaffe import settings


class Timer:
    _began: float | None = None
    _seconds = 0.0

    def start(self) -> None:
        if self._began is None:
            self._began = _now()

    def stop(self) -> None:
        if self._began is not None:
            self._seconds, self._began = _now() - self._began, None

    @property
    def ms(self) -> float:
        """As in Caffe, reading it stops the timer."""
        self.stop()
        return 1000 * self._seconds


def _now() -> float:
    if (device := settings.device()).type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()
