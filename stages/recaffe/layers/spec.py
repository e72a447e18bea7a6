"""Writing a net in Python, as with pycaffe's NetSpec.

n = NetSpec()
n.data = layers.Input(shape={"dim": [1, 3, 64, 64]})
n.conv = layers.Convolution(n.data, num_output=8, kernel_size=3)
n.to_proto()
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from google.protobuf.message import Message

from recaffe.errors import NetError, suggestion
from recaffe.formats import schema
from recaffe.layers.registry import LAYER_TYPES, options_field


@dataclass(eq=False)
class Top:
    fn: "Function"
    n: int

    def to_proto(self) -> schema.NetParameter:
        return to_proto(self)


class Function:
    """A layer that has no name yet, applied to its inputs."""

    def __init__(self, type_name: str, inputs: tuple[Top, ...], params: dict[str, Any]) -> None:
        for index, given in enumerate(inputs):
            if not isinstance(given, Top):
                raise NetError(f"Input {index} of a {type_name} layer is {given!r}. Pass a top, such as n.data.")
        self.type_name, self.inputs, self.params = type_name, inputs, params
        self.ntop = params.pop("ntop", 1)
        self.in_place = params.pop("in_place", False)
        self.tops = tuple(Top(self, n) for n in range(self.ntop))

    def spec(self, **names: Any) -> schema.LayerParameter:
        """A keyword goes to the type's own options if they have such a field, and otherwise to the layer."""
        layer = schema.LayerParameter(type=self.type_name, **names)
        known = LAYER_TYPES.get(self.type_name)
        own = known.options_field if known else options_field(self.type_name)
        for key, value in self.params.items():
            is_option = own and key in getattr(layer, own).DESCRIPTOR.fields_by_name
            try:
                assign(getattr(layer, own) if own and is_option else layer, key, value)
            except (TypeError, ValueError) as error:
                raise NetError(f"A {self.type_name} layer cannot take {key}={value!r}: {error}") from None
        return layer


def assign(message: Message, name: str, value: Any) -> None:
    """Sets a field from Python: a dict is a message, and a repeated field takes a list or one item."""
    fields = message.DESCRIPTOR.fields_by_name
    if name not in fields:
        raise ValueError(f'there is no field "{name}". {suggestion(name, fields)}')
    if fields[name].is_repeated:
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, Mapping):
                _assign_all(getattr(message, name).add(), item)
            else:
                getattr(message, name).append(item)
    elif isinstance(value, Mapping):
        _assign_all(getattr(message, name), value)
    else:
        message.MergeFrom(type(message)(**{name: value}))


def _assign_all(message: Message, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        assign(message, name, value)


def upstream(tops: Iterable[Top | Function]) -> list[Function]:
    """The layers that the tops depend on, each after its inputs. Nets can be deeper than Python's stack."""
    ordered: dict[Function, None] = {}
    pending = [top.fn if isinstance(top, Top) else top for top in tops][::-1]
    while pending:
        missing = [top.fn for top in pending[-1].inputs if top.fn not in ordered]
        if missing:
            pending.append(missing[0])
        else:
            ordered[pending.pop()] = None
    return list(ordered)


def to_proto(*tops: Top | Function, names: Mapping[Top | Function, str] | None = None) -> schema.NetParameter:
    """A layer is named after its first top. What has no name gets its type and a number."""
    known = dict(names or {})
    counts: Counter[str] = Counter()
    blob_names: dict[Top, str] = {}
    net = schema.NetParameter()
    for function in upstream(tops):
        for named in function.tops or (function,):
            if named not in known:
                counts[function.type_name] += 1
                known[named] = f"{function.type_name}{counts[function.type_name]}"
        bottom = [blob_names[top] for top in function.inputs]
        top = bottom[: function.ntop] if function.in_place else [known[top] for top in function.tops]
        blob_names.update(zip(function.tops, top, strict=False))
        net.layer.append(
            function.spec(name=known[function.tops[0] if function.tops else function], bottom=bottom, top=top)
        )
    return net


class NetSpec:
    """Names tops, as attributes or as items."""

    tops: dict[str, Top]

    def __init__(self) -> None:
        super().__setattr__("tops", {})

    def __getitem__(self, name: str) -> Top:
        return self.tops[name]

    def __setitem__(self, name: str, top: Top) -> None:
        self.tops[name] = top

    def __delitem__(self, name: str) -> None:
        del self.tops[name]

    def __setattr__(self, name: str, top: Top) -> None:
        self.tops[name] = top

    def __getattr__(self, name: str) -> Top:
        if name not in vars(self).get("tops", ()):
            raise AttributeError(f"The net has no top named {name}")
        return self.tops[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tops)

    def keys(self) -> list[str]:
        return list(self.tops)

    def to_proto(self) -> schema.NetParameter:
        return to_proto(*self.tops.values(), names={top: name for name, top in self.tops.items()})


class Layers:
    """`layers.ReLU(x, in_place=True)` gives the layer's top; several tops with `ntop`; the layer itself with none."""

    def __getattr__(self, type_name: str) -> Callable[..., Any]:
        def apply(*inputs: Top, **params: Any) -> Any:
            function = Function(type_name, inputs, params)
            return function.tops[0] if function.ntop == 1 else function.tops or function

        return apply


class Parameters:
    """The enums of each layer's options, as in `params.Pooling.MAX`."""

    def __getattr__(self, type_name: str) -> SimpleNamespace:
        values = getattr(schema, f"{type_name}Parameter").DESCRIPTOR.enum_values_by_name
        return SimpleNamespace(**{name: value.number for name, value in values.items()})


layers = Layers()
params = Parameters()
