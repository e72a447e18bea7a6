"""Which nets a solver's definition asks for, and in which states."""

from typing import NamedTuple

from recaffe.errors import ConfigError
from recaffe.formats import schema
from recaffe.formats.prototxt import read_net
from recaffe.net.definition import known_types


class NetChoice(NamedTuple):
    definition: schema.NetParameter
    state: schema.NetState
    source: str | None


def train_net(param: schema.SolverParameter) -> NetChoice:
    given = [field for field in ("net", "net_param", "train_net", "train_net_param") if param.HasField(field)]
    if len(given) != 1:
        raise ConfigError(
            f"The solver sets {len(given)} of net, net_param, train_net and train_net_param. Set exactly one."
        )
    return _choice(getattr(param, given[0]), schema.TRAIN, param.train_state)


def test_nets(param: schema.SolverParameter) -> list[NetChoice]:
    nets, count = [*param.test_net_param, *param.test_net], len(param.test_iter)
    if param.HasField("net") or param.HasField("net_param"):
        nets += [param.net or param.net_param] * (count - len(nets))
    if len(nets) != count:
        raise ConfigError(f"The solver has {count} values of test_iter for {len(nets)} test nets. Give one for each.")
    if len(param.test_state) not in (0, count):
        raise ConfigError(
            f"The solver has {len(param.test_state)} of test_state for {count} test nets. Give none, or one for each."
        )
    if nets and min(param.test_interval, *param.test_iter) < 1:
        raise ConfigError("The solver has a test net, so it needs test_interval and test_iter. Set both to 1 or more.")
    states = param.test_state or [schema.NetState()] * count
    return [_choice(net, schema.TEST, state) for net, state in zip(nets, states, strict=True)]


def _choice(net: str | schema.NetParameter, phase: int, solver_state: schema.NetState) -> NetChoice:
    definition, source = (read_net(net, known_types()), net) if isinstance(net, str) else (net, None)
    state = schema.NetState(phase=phase)
    state.MergeFrom(definition.state)
    state.MergeFrom(solver_state)
    return NetChoice(definition, state, source)
