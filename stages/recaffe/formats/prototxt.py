"""The files that define nets and solvers."""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from recaffe.errors import FormatError, NetError, located, suggestion
from recaffe.formats import schema, text, wire
from recaffe.formats.files import PathLike, write_text
from recaffe.formats.kinds import first_bytes, is_text
from recaffe.formats.upgrades import upgrade_net, upgrade_solver

MAX_TEXT_BYTES = 64 << 20
UNKNOWN_REMEDY = (
    "Check the spelling. If they end the net, stop at a blob before them: with until=BLOB in caffe.Net, or "
    "--until BLOB in `recaffe export`. Otherwise, write them as Python layers."
)


def read_net(
    path: PathLike, known_types: Collection[str] | None = None, until: Sequence[str] = ()
) -> schema.NetParameter:
    """A text or binary definition, upgraded. An error for unknown fields also lists the unknown layer types.

    With `until`, it has only the layers that lead to those blobs. What follows the last of them may be anything.
    """
    net = schema.NetParameter()
    if is_text(first_bytes(path, "a net's prototxt")):
        _parse(path, net, known_types, until)
    else:
        _parse_binary(path, net)
        _cut_after(until, net, path)
    with located(path):
        upgrade_net(net)
    if until:
        kept = leading_to(until, net)
        net.ClearField("layer")
        net.layer.extend(kept)
    if not net.layer:
        raise FormatError(f"{path} has no layers. Give a net's whole prototxt.")
    return net


def read_solver(path: PathLike, known_types: Collection[str] | None = None) -> schema.SolverParameter:
    """Upgraded, with any nets inside it."""
    if not is_text(first_bytes(path, "a solver's prototxt")):
        raise FormatError(f"{path} is not text. Give a solver's prototxt, saved as UTF-8.")
    solver = schema.SolverParameter()
    _parse(path, solver, known_types)
    with located(path):
        return upgrade_solver(solver)


def write_prototxt(path: PathLike, message: Message) -> None:
    write_text(path, text_format.MessageToString(message, as_utf8=True))


def locate_layer(path: PathLike, layer: schema.LayerParameter) -> str:
    """`path:line` of the layer, for an error message; only the path if the layer is not written there."""
    try:
        written = _written_layers(_read_text(path))
    except (FormatError, OSError):
        return str(path)
    namesakes = [(line, other) for line, other in written if text.layer_name(other) == layer.name]
    if not namesakes:
        return str(path)
    rules = ("include", "exclude", "top")
    line, _ = max(namesakes, key=lambda entry: [list(getattr(entry[1], x)) == list(getattr(layer, x)) for x in rules])
    return f"{path}:{line}"


@lru_cache(maxsize=1)
def _written_layers(content: str) -> list[tuple[int, Any]]:
    return (
        text.parse(content, schema.NetParameter(), "").layers
        or text.parse(content, schema.SolverParameter(), "").layers
    )


def _read_text(path: PathLike) -> str:
    """Published files have comments in every encoding, so only the parser can tell whether a stray byte matters."""
    if Path(path).stat().st_size > MAX_TEXT_BYTES:
        raise FormatError(
            f"{path} is over {MAX_TEXT_BYTES >> 20} MB, the limit for a prototxt. Keep weights in a caffemodel."
        )
    return Path(path).read_text(encoding="utf-8-sig", errors="surrogateescape")


def _parse(path: PathLike, message: Message, known_types: Collection[str] | None, until: Sequence[str] = ()) -> None:
    findings = text.parse(_read_text(path), message, path)
    if dropped := _cut_after(until, message, path):
        first_line = findings.layers[-dropped][0]
        findings.unknown = [unknown for unknown in findings.unknown if unknown.line < first_line or not unknown.layer]
        del findings.layers[-dropped:]
    if not findings.unknown:
        return
    if not message.ListFields():
        kind = "net" if isinstance(message, schema.NetParameter) else "solver"
        first = findings.unknown[0]
        raise FormatError(f"{path}:{first.line}: found the unknown {first.what}, and no {kind}. Check the path.")
    unknown_types = [
        text.Unknown(line, f'layer type "{layer.type}"{text.near_miss(layer.type, known_types)}', layer)
        for line, layer in findings.layers
        if known_types and isinstance(layer.type, str) and layer.type not in known_types
    ]
    remedy = UNKNOWN_REMEDY if unknown_types else "Check the spelling, and fill in any placeholder."
    raise _refusal(path, sorted(unknown_types + findings.unknown, key=lambda unknown: unknown.line), remedy)


def _cut_after(blobs: Sequence[str], net: Any, path: PathLike) -> int:
    """Returns how many layers it dropped."""
    if not blobs:
        return 0
    layers = net.layer or net.layers
    last_makers = dict.fromkeys(net.input, -1) | {top: at for at, layer in enumerate(layers) for top in layer.top}
    for blob in blobs:
        if blob not in last_makers:
            raise NetError(f'{path} has no blob "{blob}". {suggestion(blob, last_makers)}')
    dropped = len(layers) - max(map(last_makers.__getitem__, blobs)) - 1
    del layers[len(layers) - dropped :]
    return dropped


def leading_to(blobs: Iterable[str], net: schema.NetParameter) -> list[schema.LayerParameter]:
    """The layers that these blobs depend on, in the net's order."""
    needed, layers = set(blobs), []
    for layer in reversed(net.layer):
        if not needed.isdisjoint(layer.top):
            layers.append(layer)
            needed.update(layer.bottom)
    return layers[::-1]


def _parse_binary(path: PathLike, net: schema.NetParameter) -> None:
    try:
        net.ParseFromString(bytes(wire.read_message(path)))
    except DecodeError:
        net.Clear()
    if not (net.layer or net.layers):
        raise FormatError(f"{path} is neither text nor a whole binary net. Give a net's prototxt, saved as UTF-8.")
    layers = (*net.layer, *net.layers)
    if unknown := [text.Unknown(0, what, layer) for layer in layers for what in _unknown_numbers(layer)]:
        if any(layer.blobs for layer in layers):
            raise FormatError(f"{path} is a caffemodel, where a prototxt belongs. Check the order of the arguments.")
        raise _refusal(path, unknown, "A fork's binary definition cannot be read. Give its prototxt.")


def _unknown_numbers(message: Any) -> Iterator[str]:
    for unknown in UnknownFieldSet(message):
        yield f"field number {unknown.field_number} of {message.DESCRIPTOR.name}"
    for field, value in message.ListFields():
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from _unknown_numbers(inner)


def _refusal(path: PathLike, unknown: list[text.Unknown], remedy: str) -> FormatError:
    """One line for each unknown thing, at its first use, with all the layers that use it."""
    uses = defaultdict(list)
    for use in unknown:
        uses[use.what].append(use)
    lines = [f"{path} uses what recaffe does not have:"]
    for what, found in uses.items():
        names = dict.fromkeys(f'"{text.layer_name(use.layer)}"' for use in found if use.layer is not None)
        place = f"{path}:{found[0].line}" if found[0].line else path
        lines.append(f"  {place}: {what}" + (f", in layer {', '.join(names)}" if names else ""))
    lines.append(remedy)
    return FormatError("\n".join(lines))


def parse_param_str(text: str) -> dict[str, Any]:
    """A dict of literals, in braces or as `dict(key=value)`. Nothing in it is run."""
    try:
        tree = ast.parse(text.strip(), mode="eval").body
        if isinstance(tree, ast.Call) and ast.unparse(tree.func) == "dict" and not tree.args:
            return {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in tree.keywords}
        return dict(ast.literal_eval(tree))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise NetError(
            f"has the param_str {text!r:.200}, which is not a dict of plain values. "
            "It is parsed, never evaluated: write it as in {'split': 'train', 'seed': 1337}."
        ) from None
