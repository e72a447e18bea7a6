"""The learning rate at each iteration."""

import math
from collections.abc import Callable

from recaffe.errors import ConfigError, suggestion
from recaffe.formats import schema

POLICIES: dict[str, Callable[[schema.SolverParameter, int, int], float]] = {
    "fixed": lambda p, t, steps: 1,
    "step": lambda p, t, steps: p.gamma**steps,
    "multistep": lambda p, t, steps: p.gamma**steps,
    "exp": lambda p, t, steps: p.gamma**t,
    "inv": lambda p, t, steps: (1 + p.gamma * t) ** -p.power,
    "poly": lambda p, t, steps: max(1 - t / p.max_iter, 0) ** p.power,
    "sigmoid": lambda p, t, steps: 1 / (1 + math.exp(min(-p.gamma * (t - p.stepsize), 700))),
}
"""The share of `base_lr` at iteration t, after so many steps down."""


class Schedule:
    def __init__(self, param: schema.SolverParameter) -> None:
        if param.lr_policy not in POLICIES:
            raise ConfigError(f'lr_policy is "{param.lr_policy}". {suggestion(param.lr_policy, POLICIES)}')
        divisor = {"step": "stepsize", "poly": "max_iter"}.get(param.lr_policy)
        if divisor and getattr(param, divisor) < 1:
            raise ConfigError(f'lr_policy "{param.lr_policy}" needs {divisor}. Set it to 1 or more.')
        self.param = param
        self.current_step = 0
        """Steps down so far. A snapshot holds it, because `multistep` takes at most one in each iteration."""

    def advance(self, iteration: int) -> float:
        """The rate for this iteration. Call it once for each, in order."""
        param = self.param
        if param.lr_policy == "step":
            self.current_step = iteration // param.stepsize
        elif param.lr_policy == "multistep" and self.current_step < len(param.stepvalue):
            self.current_step += iteration >= param.stepvalue[self.current_step]
        return self.rate(iteration)

    def rate(self, iteration: int) -> float:
        """The rate for the iteration that `advance` was last called for."""
        param = self.param
        warmth = min((iteration + 1) / param.warmup_iter, 1) if param.warmup_iter > 0 else 1
        return param.base_lr * warmth * POLICIES[param.lr_policy](param, iteration, self.current_step)
