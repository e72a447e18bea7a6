import random

import pytest

from recaffe.workflow.config import compose, typed
from recaffe.workflow.workspace.schedule import CPU, GPU, choose_schedule, params_text


@pytest.mark.parametrize("budget", [CPU, GPU])
def test_more_data_never_gets_less_training_and_crops_fit_the_images(budget):
    choices = random.Random(0)
    for _ in range(200):
        count, size = choices.randint(1, 5000), (choices.randint(8, 3000), choices.randint(8, 3000))
        schedule = choose_schedule(count, size, 21, budget)
        assert budget.fewest_iterations <= schedule.max_iter <= choose_schedule(2 * count, size, 21, budget).max_iter
        assert schedule.crop_size % 32 == 0 and schedule.crop_size <= max(min(size), 64)


def test_many_classes_get_smaller_crops():
    assert [choose_schedule(99, (999, 999), count, CPU).crop_size for count in (1024, 1025, 4096)] == [256, 224, 128]


def test_the_schedule_is_written_as_overrides(root):
    schedule = choose_schedule(300, (200, 500), 21, GPU)
    params = root / "params.yaml"
    params.write_text(params_text(params.read_text(), "camvid", schedule))
    config = typed(compose(root))
    assert (config.dataset.name, config.model.name) == ("camvid", "resnet18")
    assert (config.solver.max_iter, config.solver.batch_size, config.augment.crop_size) == (schedule.max_iter, 8, 192)
