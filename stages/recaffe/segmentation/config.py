"""The recipe's sections of the pipeline's config. They stand apart so that checking a config does not load torch."""

from dataclasses import dataclass, field

from recaffe.data.batches.augmentation import AugmentConfig
from recaffe.errors import ConfigError, refuse_idle, suggestion
from recaffe.net.config import check_device, check_precision
from recaffe.solver.config import SolverConfig

ARCHITECTURES = ("tiny", "fcn", "resnet18", "resnet50", "timm", "custom")
HUB_PREFIX = "hf://"
MOST_DOWNSCALE = 16

_ARCHITECTURES_BY_KEY = {
    "stride": ["fcn"],
    "at_once": ["fcn"],
    "width": ["tiny", "resnet18", "resnet50", "timm"],
    "encoder": ["timm"],
    "drop_path": ["timm"],
    "prototxt": ["custom"],
}


@dataclass
class ModelConfig:
    name: str = "tiny"
    """The preset's name, which runs show."""
    architecture: str = "tiny"
    """`tiny`, `fcn`, `resnet18`, `resnet50`, `timm` or `custom`. The preset sets it."""
    weights: str | None = None
    """A model's folder, a caffemodel, `hf://timm/NAME@REVISION` on the Hugging Face hub, or null to start afresh."""
    mean: list[float] | None = None
    """The BGR mean that a caffemodel was trained with. By default, the one in the model.json beside it; failing
    that, Caffe's ImageNet mean for `fcn`, and the dataset's for the others. With other bands, it may have a value for
    each channel."""
    stride: int = 32
    """For `fcn`: the stride of the finest scores, which is 32, 16 or 8."""
    at_once: bool = False
    """For `fcn`: frozen factors scale pool4 and pool3, so that the skips can learn at once with the rest."""
    width: int = 64
    """For `tiny`, the ResNets and `timm`: the decoder's channels."""
    encoder: str | None = None
    """For `timm`: its name for the model. By default, that of the weights."""
    drop_path: float = 0
    """For `timm`: the chance that training skips the encoder's last residual branch. Earlier ones have less."""
    downscale: int = 1
    """The net works on images that are this many times smaller."""
    prototxt: str | None = None
    """For `custom`: the file of your net."""

    def __post_init__(self) -> None:
        if self.architecture not in ARCHITECTURES:
            raise ConfigError(
                f'model.architecture is "{self.architecture}". {suggestion(self.architecture, ARCHITECTURES)}'
            )
        if self.architecture == "custom" and not self.prototxt:
            raise ConfigError("model.prototxt is not set. The custom model needs the path of your net.")
        if self.architecture == "timm" and not (self.weights or self.encoder):
            raise ConfigError(
                f"model.weights is not set. Give one of timm's models as {HUB_PREFIX}timm/NAME, "
                "or start from random weights with model.encoder=NAME."
            )
        if not 0 <= self.drop_path < 1:
            raise ConfigError(f"model.drop_path is {self.drop_path}. Make it at least 0, and below 1.")
        if not 1 <= self.downscale <= MOST_DOWNSCALE:
            raise ConfigError(
                f"model.downscale is {self.downscale}. Make it a whole number from 1 to {MOST_DOWNSCALE}."
            )
        if self.mean is not None and len(self.mean) < 2:
            raise ConfigError(
                f"model.mean has {len(self.mean)} values. Give blue, green and red, or one for each band."
            )
        if self.width < 2:
            raise ConfigError(f"model.width is {self.width}. Make it 2 or more.")
        if self.stride not in (32, 16, 8):
            raise ConfigError(f"model.stride is {self.stride}. Make it 32, 16 or 8.")

    def check_use(self) -> None:
        refuse_idle("model", self, "architecture", _ARCHITECTURES_BY_KEY)
        if self.at_once and self.stride == 32:
            raise ConfigError("model.at_once scales the skips, and stride 32 has none. Remove it, or choose fcn8s.")


@dataclass
class LossConfig:
    normalize: bool = True
    """The loss is the mean over labelled pixels. Otherwise it is their sum per image, as in the FCN paper."""
    class_balance: float = 0.25
    """Each class is weighted by its share of the training pixels, to the power of minus this."""
    class_weights: list[float] = field(default_factory=list)
    """A weight for each class, in the place of `class_balance`."""
    dice: float = 0.5
    """The weight of the Dice term."""
    focal: float = 0
    """The focal exponent; 0 is plain cross-entropy."""
    function: str | None = None
    """`FILE.py:NAME` of your own loss, in the place of all of the above."""

    def __post_init__(self) -> None:
        if min(self.class_balance, self.dice, self.focal, *self.class_weights) < 0:
            raise ConfigError("loss.class_balance, class_weights, dice and focal cannot be negative.")


@dataclass
class Recipe:
    """How to train."""

    solver: SolverConfig = field(default_factory=SolverConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    loss: LossConfig = field(default_factory=LossConfig)
    seed: int = 1
    """Decides the fresh weights, the order of the samples, augmentation and dropout."""
    device: str = "auto"
    """`auto` takes a GPU if there is one. Or give `cpu`, `cuda`, or a GPU such as `cuda:1`."""
    precision: str = "auto"
    """`float32`, `bfloat16` or `auto`. The last trains in bfloat16, with float32 weights, where the hardware has it and
    the images have 8 bits. The pipeline always scores in float32."""
    compile: bool = False
    """Trains under `torch.compile`, which needs a crop size, and `g++` on a CPU. It takes a minute or more to start."""
    processes: int = 1
    """So many train together, each on `solver.batch_size` images."""
    workers: int | None = None
    """Threads that load images. By default, one for each core."""
    cache_megabytes: int = 2048
    """The memory for decoded images, in each process."""
    folds: int = 0
    """For cross-validation: `train` and `val` together are dealt into so many. 0 keeps the dataset's own `val`."""
    fold: int = 0
    """Which of the folds is `val`, from 0."""

    def __post_init__(self) -> None:
        check_device(self.device)
        check_precision(self.precision)
        for key, least in ("seed", 0), ("processes", 1), ("workers", 0), ("cache_megabytes", 0):
            if (getattr(self, key) or 0) < least:
                raise ConfigError(f"{key} is {getattr(self, key)}. Make it {least} or more.")
        if self.compile and self.augment.crop_size == 0:
            raise ConfigError(
                "compile is true, and augment.crop_size is 0. Each new size of image would be compiled again, "
                "so set a crop size, or turn compile off."
            )
        if self.folds < 0 or self.folds == 1:
            raise ConfigError(f"folds is {self.folds}. Make it 2 or more, or 0 to keep the dataset's own val.")
        if not 0 <= self.fold < max(self.folds, 1):
            remedy = f"Make it 0 to {self.folds - 1}." if self.folds else "Set folds too, as in folds=5."
            raise ConfigError(f"fold is {self.fold}, and folds is {self.folds}. {remedy}")

    def functions(self) -> dict[str, str]:
        """The user's own, by their keys."""
        named = {"augment.function": self.augment.function, "loss.function": self.loss.function}
        return {key: address for key, address in named.items() if address}


def file_and_name(key: str, address: str) -> tuple[str, str]:
    file, _, name = address.rpartition(":")
    if not (file.endswith(".py") and name.isidentifier()):
        raise ConfigError(f'{key} is "{address}". Give a file and a function in it, as in stages/mine.py:my_function.')
    return file, name


PREDICTION_PRECISIONS = ("float32", "fast")


@dataclass
class PredictionConfig:
    """How the score stage and `recaffe predict` run a model."""

    flip: bool = False
    """Average with the prediction for the mirror image."""
    scales: list[float] = field(default_factory=lambda: [1.0])
    """Average over the image at these scales."""
    window: int | None = None
    """An image with more pixels than a square of this side goes through in overlapping windows. By default, the
    largest side at which the net's blobs stay within a budget."""

    def __post_init__(self) -> None:
        if not self.scales or not all(0 < scale <= 8 for scale in self.scales):
            raise ConfigError(f"The scales are {list(self.scales)}. Give one or more, each above 0 and at most 8.")
        if self.window is not None and self.window < 128:
            raise ConfigError(f"The window is {self.window} pixels. Make it 128 or more.")
