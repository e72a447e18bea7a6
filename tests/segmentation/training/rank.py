"""One rank of test_parallel's jobs: `rank.py DATASET START FOLDER [ITERATION AT WHICH RANK 1 DIES]`."""

import os
import sys
from pathlib import Path

from recaffe.segmentation.training.loop import train
from recaffe.solver import parallel
from tests.segmentation.small import Recorder, recipe


def settings(batch_size):
    return recipe(type="SGD", max_iter=6, test_interval=3, batch_size=batch_size, iter_size=2, clip_gradients=1)


if __name__ == "__main__":
    dataset, start, folder = map(Path, sys.argv[1:4])
    with parallel.joined("cpu"):
        first = parallel.rank() == 0
        tracker = Recorder(lambda metrics, step: not first and [str(step)] == sys.argv[4:] and os._exit(9))
        train(settings(2), dataset, start, folder / ("out" if first else "untouched"), tracker, software={})
