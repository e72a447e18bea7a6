"""Passes from definition to definition: what Caffe does to a NetParameter before it wires it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from recaffe.errors import NetError, suggestion
from recaffe.formats import schema
from recaffe.formats.files import PathLike
from recaffe.formats.prototxt import UNKNOWN_REMEDY, read_net
from recaffe.formats.text import near_miss
from recaffe.layers.forks.lowering import LOWERED_TYPES, lowered
from recaffe.layers.layer import place_of
from recaffe.layers.registry import LATE_TYPES, LAYER_TYPES, traits
from recaffe.layers.sources import Input, Parameter

Top = tuple[int, int]
"""A layer's position, and the position among its tops."""


def read_definition(path: PathLike, until: Sequence[str] = ()) -> schema.NetParameter:
    """For a net that is not about to run as it is, and so may name Python layers, which only pycaffe registers."""
    return read_net(path, {*known_types(), *LATE_TYPES}, until)


def known_types() -> set[str]:
    """That a prototxt may have."""
    return {*LAYER_TYPES, *LOWERED_TYPES}


def net_state(
    definition: schema.NetParameter, phase: int, level: int = 0, stages: list[str] | None = None
) -> schema.NetState:
    """The state in which a command or pycaffe builds a net: the phase and level given, and both sets of stages."""
    return schema.NetState(phase=phase, level=level, stage=[*definition.state.stage, *(stages or ())])


def for_state(
    definition: schema.NetParameter, state: schema.NetState, source: PathLike | None = None
) -> schema.NetParameter:
    """Only the layers that belong to the state, each with its phase, and with the forks' in our terms."""
    selected = schema.NetParameter(name=definition.name, force_backward=definition.force_backward, state=state)
    if definition.HasField("crop_offsets"):
        selected.crop_offsets = definition.crop_offsets
    for layer in definition.layer:
        if layer.include and layer.exclude:
            raise NetError(f"{place_of(layer, source)} has both include and exclude rules. Keep one kind.")
        included = not layer.include or any(_holds(rule, state) for rule in layer.include)
        if included and not any(_holds(rule, state) for rule in layer.exclude):
            selected.layer.append(layer)
            if not layer.HasField("phase"):
                selected.layer[-1].phase = state.phase
    return lowered(selected, source)


def _holds(rule: schema.NetStateRule, state: schema.NetState) -> bool:
    return (
        (not rule.HasField("phase") or rule.phase == state.phase)
        and (not rule.HasField("min_level") or rule.min_level <= state.level)
        and (not rule.HasField("max_level") or state.level <= rule.max_level)
        and set(rule.stage) <= set(state.stage)
        and not set(rule.not_stage) & set(state.stage)
    )


def check_types(definition: schema.NetParameter, source: PathLike | None, also: Collection[str] = ()) -> None:
    """Refuses all the layers of unknown types in one message."""
    unknown = [layer for layer in definition.layer if layer.type not in LAYER_TYPES and layer.type not in also]
    if unknown:
        known = known_types()
        places = "".join(f"\n  {place_of(layer, source)}{near_miss(layer.type, known)}" for layer in unknown)
        raise NetError(f"These layers have types that recaffe does not:{places}\n{UNKNOWN_REMEDY}")


def check_deployable(definition: schema.NetParameter, source: PathLike | None) -> None:
    """Refuses layers that run code, touch files or keep state, so that the net is a mere function of its inputs."""
    check_types(definition, source, also=LATE_TYPES)
    for layer in definition.layer:
        is_source = not layer.bottom and not issubclass(traits(layer), Input | Parameter)
        if is_source or layer.type not in LAYER_TYPES or traits(layer).stateful:
            raise NetError(
                f"{place_of(layer, source)} runs code, touches files or keeps state, which a deployed model may not. "
                "Give a deploy net that has Input layers and stock layers that compute."
            )


def with_splits(definition: schema.NetParameter, source: PathLike | None = None) -> schema.NetParameter:
    """Gives each top that is used more than once a Split layer, named as in Caffe. A loss weight counts as a use."""
    origins = _origins(definition, source)
    uses = Counter(top for bottoms in origins for top in bottoms)
    branches: dict[Top, list[str]] = defaultdict(list)
    result = schema.NetParameter(name=definition.name, force_backward=definition.force_backward, state=definition.state)
    for position, original in enumerate(definition.layer):
        result.layer.append(original)
        layer = result.layer[-1]
        for index, origin in enumerate(origins[position]):
            if branches[origin]:
                layer.bottom[index] = branches[origin].pop(0)
        for index, top in enumerate(original.top):
            weight = original.loss_weight[index] if index < len(original.loss_weight) else 0
            count = uses[position, index] + bool(weight)
            if count > 1:
                name = f"{top}_{layer.name}_{index}_split"
                tops = [f"{name}_{branch}" for branch in range(count)]
                split = result.layer.add(name=name, type="Split", bottom=[top], top=tops, phase=definition.state.phase)
                if weight:
                    split.loss_weight.extend([weight] + [0] * (count - 1))
                    layer.loss_weight[index] = 0
                branches[position, index] = tops[bool(weight) :]
    return result


def _origins(definition: schema.NetParameter, source: PathLike | None) -> list[list[Top]]:
    """For each layer, the tops that its bottoms refer to."""
    latest: dict[str, Top] = {}
    origins = []
    for position, layer in enumerate(definition.layer):
        for bottom in layer.bottom:
            if bottom not in latest:
                advice = suggestion(bottom, latest) if latest else "Begin the net with an Input or data layer."
                raise NetError(f'{place_of(layer, source)} reads "{bottom}", which no layer before it makes. {advice}')
        origins.append([latest[bottom] for bottom in layer.bottom])
        for index, top in enumerate(layer.top):
            in_place = layer.bottom[index : index + 1] == [top] and traits(layer).works_in_place
            if top in latest and not in_place:
                raise NetError(f'{place_of(layer, source)} makes "{top}", which exists already. Rename that top.')
            latest[top] = position, index
    return origins
