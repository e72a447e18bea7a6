"""The flags of the `caffe` binary. As there, each of its commands accepts all of them, and heeds its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace

from recaffe.cli.flags import Flag, parse_flags
from recaffe.errors import ConfigError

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
