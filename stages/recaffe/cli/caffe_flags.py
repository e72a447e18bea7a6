"""The flags of the `caffe` binary. As there, each of its commands accepts all of them, and heeds its own."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import TYPE_CHECKING

from recaffe.cli.flags import Flag, parse_flags
from recaffe.errors import ConfigError

if TYPE_CHECKING:
    import torch

    from recaffe.net.network import Network

FLAGS = {
    "solver": Flag("", "the solver's prototxt"),
    "model": Flag("", "the net's prototxt"),
    "weights": Flag("", "caffemodels to load, as a,b; later ones win"),
    "snapshot": Flag("", "a solverstate to resume from"),
    "gpu": Flag("", "a GPU's number; for train and device_query also several, as 0,1, or all"),
    "iterations": Flag(None, "how many batches", int),
    "phase": Flag("", "TRAIN or TEST"),
    "level": Flag(0, "the net's level"),
    "stage": Flag("", "the net's stages, as a,b"),
    "sigint_effect": Flag("stop", "on Ctrl-C: stop, snapshot or none"),
    "sighup_effect": Flag("snapshot", "on SIGHUP: stop, snapshot or none"),
    "precision": Flag("float32", "float32 gives Caffe's numbers; bfloat16, or auto for it where the hardware has it"),
}


def parse_caffe_flags(
    arguments: Sequence[str], usage: str, required: str, optional: str, own: Mapping[str, Flag] | None = None
) -> SimpleNamespace:
    """`required` and `optional` are the names that the command heeds, between spaces."""
    heeded = f"{required} {optional}".split()
    table = {name: flag if name in heeded else replace(flag, help="") for name, flag in FLAGS.items()}
    flags, positional = parse_flags(arguments, usage, {**table, **(own or {})})
    if positional:
        raise ConfigError(f'"{positional[0]}" belongs to no flag. The {usage.splitlines()[0]}')
    for name in required.split():
        if not getattr(flags, name):
            raise ConfigError(f"-{name} is missing. Give {FLAGS[name].help}.")
    if flags.iterations is not None and flags.iterations < 1:
        raise ConfigError(f"-iterations is {flags.iterations}. Make it 1 or more.")
    return flags


def gpus_of(text: str) -> list[int]:
    """The numbers in `-gpu`. Without any GPU, `all` is one that is missing, which gets the notice."""
    import torch

    if text == "all":
        return list(range(torch.cuda.device_count())) or [0]
    numbers = [number.strip() for number in text.split(",")] if text else []
    if not all(number.isdecimal() for number in numbers) or len(set(numbers)) < len(numbers):
        raise ConfigError(f'-gpu is "{text}". Give a number, different numbers as in 0,1, or all.')
    return list(map(int, numbers))


def device_of(gpus: Sequence[int]) -> "torch.device":
    """The first of the GPUs, or the CPU."""
    import torch

    from recaffe.tools.glog import logger
    from recaffe.tools.nets import gpu_or_cpu

    device = gpu_or_cpu(gpus[0]) if gpus else torch.device("cpu")
    logger().info("Use CPU." if device.type == "cpu" else f"Use GPU with device ID {device.index}")
    return device


def net_of(model: str, phase: int, gpu: str, level: int = 0, stage: str = "") -> "Network":
    """From the values of the flags of those names."""
    import recaffe.pycaffe.python_layer  # noqa: F401  It registers its layer type.
    from recaffe.net.network import Network
    from recaffe.tools.nets import open_net, split_list

    return open_net(Network, model, phase, device_of(gpus_of(gpu)), secrets.randbits(63), level, split_list(stage))
