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
    """Caffe's `SGD`, `Nesterov`, `AdaGrad`, `RMSProp`, `AdaDelta` or `Adam`; or `AdamW` or `Muon`."""
    base_lr: float = 1e-3
    """The learning rate, before the policy lowers it."""
    lr_policy: str = "poly"
    """Caffe's `fixed`, `step`, `multistep`, `exp`, `inv`, `poly` or `sigmoid`."""
    power: float = 0.9
    """The exponent of `poly` and `inv`."""
    gamma: float = 0.1
    """The factor of `step`, `multistep` and `exp`, and the steepness of `inv` and `sigmoid`."""
    stepsize: int = 0
    """Iterations between the drops of `step`, or before the middle of `sigmoid`."""
    stepvalue: list[int] = field(default_factory=list)
    """The iterations at which `multistep` drops."""
    momentum: float = 0.9
    """How much of the last update, or of the mean gradient, is kept."""
    momentum2: float = 0.999
    """The same for the mean squared gradient of `Adam`, `AdamW` and `Muon`."""
    rms_decay: float = 0.99
    """The same for `RMSProp`."""
    delta: float = 1e-8
    """Keeps the adaptive rules from dividing by zero."""
    weight_decay: float = 0.01
    """How strongly weights are pulled towards zero."""
    regularization_type: str = "L2"
    """`L2` or `L1`."""
    clip_gradients: float = -1
    """The largest norm of all gradients together. A negative number sets no limit."""
    iter_size: int = 1
    """Passes whose gradients make one update."""
    max_iter: int = 1000
    """The number of updates."""
    display: int = 10
    """Iterations between reports of the loss."""
    average_loss: int = 20
    """The smoothed loss is the mean over so many iterations."""
    test_interval: int = 500
    """Iterations between scorings of `val`. The last iteration is always scored."""
    snapshot: int = 500
    """Iterations between snapshots, from which an interrupted run resumes."""

    warmup: float = 0.03
    """The fraction of `max_iter` over which the rate rises from zero."""
    batch_size: int = 4
    """Images in one pass of one process."""
    keep_snapshots: int = 2
    """How many snapshots an unfinished run keeps."""
    patience: int = 0
    """The run ends after this many scorings of `val` without a new best; 0 never ends it early. The rate still follows
    `max_iter`."""
    step_seconds: float = 0
    """What an iteration took when `init` timed it. A far faster run says that its schedule is short; 0 turns that
    off."""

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
