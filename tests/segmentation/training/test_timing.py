import pytest
import torch

from recaffe.segmentation.training import timing


@pytest.mark.parametrize(
    ("calls", "expected"),
    [([5.4, 3, 1.6, 1.6], 1.6), ([0.9, 0.3, 0.1, 0.1, 0.1, 0.1], 0.1), ([40], 40), ([0.001] * 30, 0.001)],
)
def test_the_slow_first_steps_do_not_shorten_the_schedule(calls, expected, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])
    left = iter([*calls, calls[-1]])

    def step():
        clock[0] += next(left)

    assert timing._seconds(step, torch.device("cpu"), least=4) == pytest.approx(expected)
