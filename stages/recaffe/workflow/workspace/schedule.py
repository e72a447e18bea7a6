"""The model and the schedule that `recaffe init` chooses for a user's data."""

import math
import re
from dataclasses import dataclass

MODEL = "resnet18"
PASSES = 25
"""Over the training pixels, where the limits allow."""
SCORINGS = 8
MOST_SCORES = 2**28
"""In one batch, over all classes and pixels. The loss keeps a few copies of them."""


@dataclass(frozen=True)
class Budget:
    hardware: str
    batch_size: int
    largest_crop: int
    fewest_iterations: int
    most_iterations: int


CPU = Budget("CPU", batch_size=4, largest_crop=256, fewest_iterations=400, most_iterations=2400)
GPU = Budget("GPU", batch_size=8, largest_crop=384, fewest_iterations=1000, most_iterations=20000)


@dataclass(frozen=True)
class Schedule:
    budget: Budget
    crop_size: int
    max_iter: int
    passes: int

    def __str__(self) -> str:
        crops = f"{self.budget.batch_size} crops of {self.crop_size}×{self.crop_size}"
        return f"{MODEL}, for {self.max_iter} iterations of {crops}, to suit a {self.budget.hardware}"


def choose_schedule(image_count: int, typical_size: tuple[int, int], classes: int, budget: Budget) -> Schedule:
    height, width = typical_size
    affordable = math.isqrt(MOST_SCORES // (classes * budget.batch_size))
    crop_size = max(min(height, width, affordable, budget.largest_crop) // 32 * 32, 64)
    iterations_per_pass = image_count * height * width / (budget.batch_size * crop_size**2)
    wanted = round(PASSES * iterations_per_pass / 200) * 200
    max_iter = min(max(wanted, budget.fewest_iterations), budget.most_iterations)
    return Schedule(budget, crop_size, max_iter, max(round(max_iter / iterations_per_pass), 1))


def params_text(template: str, dataset: str, schedule: Schedule) -> str:
    """params.yaml with the comments of `template` and these choices."""
    head = re.split(r"^overrides:", template, flags=re.MULTILINE)[0]
    for group, name in {"dataset": dataset, "model": MODEL, "solver": "auto"}.items():
        head = re.sub(rf"^{group}:.*", f"{group}: {name}", head, flags=re.MULTILINE)
    interval = schedule.max_iter // SCORINGS
    return (
        f"{head}overrides:\n"
        f"  solver: # Chosen for this data and a {schedule.budget.hardware}.\n"
        f"    max_iter: {schedule.max_iter} # About {schedule.passes} passes. Raise it while val improves.\n"
        f"    batch_size: {schedule.budget.batch_size}\n"
        f"    test_interval: {interval} # The best model by these scorings of val is the one that is kept.\n"
        f"    snapshot: {interval} # An interrupted run resumes from the last snapshot.\n"
        f"  augment:\n"
        f"    crop_size: {schedule.crop_size} # Training sees squares of this side; prediction takes any size.\n"
    )
