import random

import pytest

from recaffe.workflow.workspace.schedule import CPU, GPU, MOST_ITERATIONS, START_SECONDS, fit_schedule


def test_a_schedule_nearly_fills_its_minutes_and_ends_on_a_scoring():
    choices = random.Random(0)
    for _ in range(500):
        minutes, step, val = choices.uniform(2, 600), 10 ** choices.uniform(-2.5, 0.5), 10 ** choices.uniform(-2, 1.5)
        schedule = fit_schedule(minutes, step, val)
        scorings, rest = divmod(schedule.max_iter, schedule.test_interval)
        seconds = START_SECONDS + schedule.max_iter * step + scorings * val
        assert rest == 0 and 1 <= scorings <= 8 and 1 <= schedule.snapshot <= schedule.max_iter
        assert 0.8 * minutes < seconds / 60 == pytest.approx(schedule.minutes) and schedule.minutes <= minutes


def test_a_val_that_takes_all_the_time_leaves_half_of_it_to_learning_and_shows_in_the_minutes():
    schedule = fit_schedule(10, step_seconds=1, val_seconds=1200)
    assert (schedule.max_iter, schedule.test_interval, round(schedule.minutes)) == (300, 300, 25)


def test_only_named_minutes_are_filled_on_a_fast_machine():
    assert fit_schedule(None, 0.005, 1).max_iter == MOST_ITERATIONS < fit_schedule(10, 0.005, 1).max_iter


@pytest.mark.parametrize("batches", [CPU, GPU])
def test_crops_fit_the_images(batches):
    choices = random.Random(0)
    for _ in range(200):
        size = choices.randint(8, 3000), choices.randint(8, 3000)
        side = batches.crop_size(size, 21)
        assert side % 32 == 0 and side <= max(min(size), 64)


def test_many_classes_get_smaller_crops():
    assert [CPU.crop_size((999, 999), count) for count in (1024, 1025, 4096)] == [256, 224, 128]
