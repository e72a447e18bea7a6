"""The values that `device` and `precision` may take. They stand apart so that checking a config does not load torch."""

import re

from recaffe.errors import ConfigError, suggestion

PRECISIONS = ("auto", "float32", "bfloat16")


def check_device(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise ConfigError(f'The device is "{name}". Choose auto, cpu, cuda, or a GPU such as cuda:1.')


def check_precision(name: str) -> None:
    if name not in PRECISIONS:
        raise ConfigError(f'The precision is "{name}". {suggestion(name, PRECISIONS)}')
