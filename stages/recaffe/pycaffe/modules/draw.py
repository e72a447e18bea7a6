"""`caffe.draw`: a picture of a net, by Graphviz."""

import shutil
from pathlib import Path
from typing import Any

import pydot

from recaffe.errors import OutputError
from recaffe.formats import schema
from recaffe.formats.files import PathLike, write_bytes
from recaffe.formats.upgrades import upgrade_net

_COLOURS = {"Convolution": "#f4a582", "Deconvolution": "#f4a582", "Pooling": "#fddc9a", "InnerProduct": "#c2a5cf"}
_OTHER_COLOUR, _BLOB_COLOUR = "#92c5de", "#e8e8e8"


def get_pydot_graph(caffe_net: Any, rankdir: str, label_edges: bool = True, phase: int | None = None) -> pydot.Dot:
    """A layer that works in place is named on its blob."""
    net = upgrade_net(schema.NetParameter.FromString(caffe_net.SerializeToString()))
    graph, blobs = pydot.Dot(graph_type="digraph", rankdir=rankdir), dict[str, list[str]]()

    def node_of(blob: str) -> str:
        blobs.setdefault(blob, [blob])
        return f"blob{list(blobs).index(blob)}"

    for index, layer in enumerate(layer for layer in net.layer if _belongs(layer, phase)):
        if len(layer.bottom) == 1 and layer.bottom == layer.top:
            blobs.setdefault(layer.top[0], [layer.top[0]]).append(f"{layer.name} ({layer.type})")
            continue
        node = f"layer{index}"
        graph.add_node(_node(node, [layer.name, f"({layer.type})", *_window(layer)], "box", _COLOURS.get(layer.type)))
        outputs = layer.convolution_param.num_output or layer.inner_product_param.num_output
        for bottom in layer.bottom:
            graph.add_edge(pydot.Edge(node_of(bottom), node))
        for top in layer.top:
            graph.add_edge(pydot.Edge(node, node_of(top), label=str(outputs) if label_edges and outputs else '""'))
    for blob, lines in list(blobs.items()):
        graph.add_node(_node(node_of(blob), lines, "ellipse", _BLOB_COLOUR))
    return graph


def draw_net(caffe_net: Any, rankdir: str, ext: str = "png", phase: int | None = None) -> bytes:
    graph = get_pydot_graph(caffe_net, rankdir, phase=phase)
    if ext in ("dot", "gv"):
        return graph.to_string().encode()
    if not shutil.which("dot"):
        raise OutputError(
            "Drawing a net takes Graphviz, and `dot` is not on the PATH. Install it, or write a .dot file."
        )
    return graph.create(format=ext)  # type: ignore[return-value]


def draw_net_to_file(caffe_net: Any, filename: PathLike, rankdir: str = "LR", phase: int | None = None) -> None:
    write_bytes(filename, draw_net(caffe_net, rankdir, Path(filename).suffix[1:].lower() or "png", phase))


def _belongs(layer: schema.LayerParameter, phase: int | None) -> bool:
    included, excluded = (
        [rule.phase for rule in rules if rule.HasField("phase")] for rules in (layer.include, layer.exclude)
    )
    return phase is None or (phase not in excluded and (not included or phase in included))


def _window(layer: schema.LayerParameter) -> list[str]:
    given = [*layer.convolution_param.ListFields(), *layer.pooling_param.ListFields()]
    wanted = [
        (field, value) for field, value in given if field.name.startswith(("kernel", "stride", "pad", "dilation"))
    ]
    return [f"{field.name}: {', '.join(map(str, value)) if field.is_repeated else value}" for field, value in wanted]


def _node(name: str, lines: list[str], shape: str, colour: str | None) -> pydot.Node:
    label = "\\n".join(line.replace("\\", "\\\\").replace('"', '\\"') for line in lines)
    return pydot.Node(name, label=f'"{label}"', shape=shape, style="filled", fillcolor=colour or _OTHER_COLOUR)
