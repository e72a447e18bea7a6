"""The `solver` section of the pipeline's config."""

from dataclasses import asdict, dataclass, field

from recaffe.errors import ConfigError, refuse_idle
from recaffe.formats import schema

_POLICIES_BY_KEY = {
    "power": ["poly", "inv"],
    "gamma": ["step", "multistep", "exp", "inv", "sigmoid"],
    "stepsize": ["step", "sigmoid"],
    "stepvalue": ["multistep"],
}
_TYPES_BY_KEY = {
    "momentum2": ["Adam", "AdamW", "Muon"],
    "rms_decay": ["RMSProp"],
    "delta": ["AdaDelta", "AdaGrad", "Adam", "AdamW", "Muon", "RMSProp"],
}


@dataclass
class SolverConfig:
    """Caffe's solver settings, in Caffe's spelling, and some of ours."""

    type: str = "AdamW"
    base_lr: float = 1e-3
    lr_policy: str = "poly"
    power: float = 0.9
    gamma: float = 0.1
    stepsize: int = 0
    stepvalue: list[int] = field(default_factory=list)
    momentum: float = 0.9
    momentum2: float = 0.999
    rms_decay: float = 0.99
    delta: float = 1e-8
    weight_decay: float = 0.01
    regularization_type: str = "L2"
    clip_gradients: float = -1
    iter_size: int = 1
    max_iter: int = 1000
    display: int = 10
    average_loss: int = 20
    test_interval: int = 500
    """Iterations between scorings of `val`. The last iteration is always scored."""
    snapshot: int = 500

    warmup: float = 0.03
    """The fraction of `max_iter` over which the rate rises from zero."""
    batch_size: int = 4
    """Images in one pass of one process."""
    keep_snapshots: int = 2
    patience: int = 0
    """The run ends after this many scorings of `val` without a new best; 0 never ends it early."""
    step_seconds: float = 0
    """What an iteration took where `max_iter` was chosen. A far faster run says that its schedule is short."""

    def __post_init__(self) -> None:
        for key in "iter_size", "max_iter", "display", "average_loss", "batch_size", "keep_snapshots":
            if not 1 <= getattr(self, key) < 2**31:
                raise ConfigError(f"solver.{key} is {getattr(self, key)}. Make it 1 or more, and below 2³¹.")
        for key in "base_lr", "weight_decay", "test_interval", "snapshot", "stepsize", "patience", "step_seconds":
            if not 0 <= getattr(self, key) < 2**31:
                raise ConfigError(f"solver.{key} is {getattr(self, key)}. Make it 0 or more, and below 2³¹.")
        if not 0 <= self.warmup <= 1:
            raise ConfigError(f"solver.warmup is {self.warmup}. It is a fraction of max_iter: make it 0 to 1.")

    def check_use(self) -> None:
        refuse_idle("solver", self, "lr_policy", _POLICIES_BY_KEY)
        refuse_idle("solver", self, "type", _TYPES_BY_KEY)
        if self.patience and not 0 < self.test_interval * (self.patience + 1) < self.max_iter:
            raise ConfigError(
                f"solver.patience is {self.patience}, and counts scorings of val. With test_interval "
                f"{self.test_interval} and max_iter {self.max_iter}, too few come to end a run early. "
                "Lower solver.patience, or score more often with solver.test_interval."
            )

    def parameter(self) -> schema.SolverParameter:
        fields = schema.SolverParameter.DESCRIPTOR.fields_by_name
        settings = {key: value for key, value in asdict(self).items() if key in fields}
        return schema.SolverParameter(**settings, warmup_iter=round(self.warmup * self.max_iter))
