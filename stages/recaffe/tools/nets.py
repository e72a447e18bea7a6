"""Opening a net on a device, and its weights, as Caffe's commands and pycaffe do."""

import secrets
from collections.abc import Sequence

import torch

from recaffe.errors import ConfigError
from recaffe.formats import schema
from recaffe.formats.files import PathLike
from recaffe.formats.prototxt import read_net
from recaffe.formats.weights import read_weights
from recaffe.layers.layer import Context
from recaffe.net.definition import known_types, net_state
from recaffe.net.gpus import gpu_count, gpu_fault
from recaffe.net.hardware import choose_device
from recaffe.net.interpolation import interpolate_empty
from recaffe.net.loading import load_weights
from recaffe.net.network import Network
from recaffe.tools.glog import logger


def gpu_or_cpu(gpu: int) -> torch.device:
    """That GPU, or with a notice the CPU if there is none at all."""
    if fault := gpu_fault(max(gpu, 0)):
        raise ConfigError(f"{fault}\nTo go on without the GPU, set CUDA_VISIBLE_DEVICES=-1.")
    if not (count := gpu_count()):
        logger().warning("A GPU was asked for, but torch finds none. Running on the CPU.")
        return torch.device("cpu")
    if not 0 <= gpu < count:
        raise ConfigError(f"There is no GPU {gpu}. Choose one from 0 to {count - 1}.")
    return choose_device(f"cuda:{gpu}")


def gpus_of(text: str) -> list[int]:
    """The numbers in `-gpu`. Without any GPU, `all` is one that is missing, which gets the notice."""
    if text == "all":
        return list(range(gpu_count())) or [0]
    numbers = [number.strip() for number in text.split(",")] if text else []
    if not all(number.isdecimal() for number in numbers) or len(set(numbers)) < len(numbers):
        raise ConfigError(f'-gpu is "{text}". Give a number, different numbers as in 0,1, or all.')
    return list(map(int, numbers))


def device_of(gpus: Sequence[int]) -> torch.device:
    """The first of the GPUs, or the CPU."""
    device = gpu_or_cpu(gpus[0]) if gpus else torch.device("cpu")
    logger().info("Use CPU." if device.type == "cpu" else f"Use GPU with device ID {device.index}")
    return device


def definition_and_state(
    path: PathLike, phase: int, level: int, stages: Sequence[str], until: Sequence[str] = ()
) -> tuple[schema.NetParameter, schema.NetState]:
    if phase not in (schema.TRAIN, schema.TEST):
        raise ConfigError(f"The phase is {phase!r}. Choose caffe.TRAIN or caffe.TEST.")
    definition = read_net(path, known_types(), until)
    return definition, net_state(definition, phase, level, list(stages))


def net_of(model: str, phase: int, gpu: str, level: int = 0, stage: str = "", until: Sequence[str] = ()) -> Network:
    """From the values of the flags of those names."""
    context = Context(secrets.randbits(63), device_of(gpus_of(gpu)), source=model)
    return Network(*definition_and_state(model, phase, level, split_list(stage), until), context)


def copy_weights(net: Network, paths: Sequence[PathLike], test_nets: Sequence[Network] = ()) -> None:
    """Later files win. Logs each layer that a file has and the nets lack, and each of the net's that no file has."""
    unfilled = [layer.name for layer in net.layers if layer.blobs]
    for path in paths:
        weights = read_weights(path, net.definition)
        report = load_weights(net, path, weights)
        ignored = report.ignored
        for test_net in test_nets:
            if any(layer.name in report.ignored for layer in test_net.layers):
                used = load_weights(test_net, path, weights).copied
                ignored = [name for name in ignored if name not in used]
        unfilled = [name for name in unfilled if name in report.unfilled]
        for name in ignored:
            logger().warning(f"Ignoring source layer {name}")
    for name in unfilled if paths else []:
        logger().warning(f"No weights for layer {name}: it keeps the values that it had")


def fill_empty_upsampling(net: Network) -> None:
    """Does for each all-zero Deconvolution what FCN's solve.py would."""
    for name in interpolate_empty(net):
        logger().info(f"Filled {name} for bilinear upsampling")


def split_list(text: str) -> list[str]:
    """A flag's comma-separated items."""
    return [item.strip() for item in text.split(",") if item.strip()]
