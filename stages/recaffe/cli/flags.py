"""The arguments of Caffe's commands, as gflags reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from recaffe.errors import ConfigError, suggestion
from recaffe.formats.files import read_text

_TRUE, _FALSE = ("1", "t", "true", "y", "yes"), ("0", "f", "false", "n", "no")


@dataclass(frozen=True)
class Flag:
    default: bool | int | float | str | None
    help: str = ""
    kind_of_value: type | None = None
    """Needed only where the default is None."""

    @property
    def kind(self) -> Any:
        return self.kind_of_value or type(self.default)


# Scripts pass these to every tool of Caffe's. Those without help change nothing here: the log goes to stderr anyway.
_GLOG_FLAGS = {
    "minloglevel": Flag(None, "0 logs everything, 1 from warnings up, 2 only errors", int),
    "log_dir": Flag("", "also write the log to a file in this folder"),
    "logtostderr": Flag(True),
    "alsologtostderr": Flag(True),
    "colorlogtostderr": Flag(False),
    "stderrthreshold": Flag(0),
    "logbufsecs": Flag(0),
    "v": Flag(0),
}


def parse_flags(arguments: Sequence[str], usage: str, flags: Mapping[str, Flag]) -> tuple[SimpleNamespace, list[str]]:
    """The flags' values and the other arguments. `--help` prints `usage` and the flags, and exits.

    A flag has one dash or two, anywhere before `--`: `-x=v`, `-x v`, and for switches `-x`, `-nox` or `-x=false`.
    """
    flags = {**flags, **_GLOG_FLAGS}
    values = {name: flag.default for name, flag in flags.items()}
    waiting = list(arguments)
    positional: list[str] = []
    while waiting:
        argument = waiting.pop(0)
        if argument == "--":
            return SimpleNamespace(**values), positional + waiting
        if not argument.startswith("-") or argument == "-":
            positional.append(argument)
            continue
        name, equals, text = argument.lstrip("-").partition("=")
        name = name.replace("-", "_")
        if name in ("h", "help", "helpshort", "helpfull"):
            print(_help(usage, flags))
            raise SystemExit(0)
        if name.startswith("no") and not equals and name[2:] in flags and flags[name[2:]].kind is bool:
            name, equals, text = name[2:], "=", "false"
        if name not in flags and name != "flagfile":
            known = [other for other, flag in flags.items() if flag.help]
            raise ConfigError(f'There is no flag "{name}". {suggestion(name, known)}')
        if not equals and name in flags and flags[name].kind is bool:
            text = "true"
        elif not equals:
            if not waiting:
                raise ConfigError(f"--{name} needs a value. Write --{name}=VALUE.")
            text = waiting.pop(0)
        if name == "flagfile":
            waiting[:0] = _flags_in_file(text)
        else:
            values[name] = _value(name, text, flags[name].kind)
    return SimpleNamespace(**values), positional


def _value(name: str, text: str, kind: Any) -> Any:
    if kind is bool:
        if text.lower() not in _TRUE + _FALSE:
            raise ConfigError(f'--{name} is "{text}". Give true or false.')
        return text.lower() in _TRUE
    try:
        return kind(text)
    except ValueError:
        raise ConfigError(f'--{name} is "{text}". Give a {"whole " if kind is int else ""}number.') from None


def _flags_in_file(path: str) -> list[str]:
    lines = [line.strip() for line in read_text(path).split("\n")]
    if any(line.lstrip("-").startswith("flagfile") for line in lines):
        raise ConfigError(f"{path} names another flag file. Give each one on the command line.")
    return [line for line in lines if line and not line.startswith("#")]


def _help(usage: str, flags: Mapping[str, Flag]) -> str:
    lines = [
        f"  --{name:18}{flag.help}" + (f" (default: {flag.default})" if flag.default else "")
        for name, flag in flags.items()
        if flag.help
    ]
    return "\n".join([usage.strip(), "", *lines])
