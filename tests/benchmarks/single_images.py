"""Net.forward of other people's nets, at batch 1, beside the runtimes for a CPU."""

import os
import statistics
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from recaffe.errors import RecaffeError
from recaffe.formats import schema
from recaffe.formats.prototxt import read_net, write_prototxt
from recaffe.formats.weights import read_weights
from recaffe.net.costs import multiply_adds
from recaffe.net.delegation import passes_before_handover
from recaffe.net.export import export_onnx
from recaffe.net.graph import Value
from recaffe.net.loading import load_weights
from recaffe.net.network import Network
from tests.benchmarks.jobs import OURS, WORKER, write_batches
from tests.benchmarks.peers import run
from tests.parity.zoo import example, for_oracles, relative_error, runnable, seed_weights

PEERS = "OpenCV 4", "OpenVINO", "ONNX Runtime"


def write_case(model, folder):
    """Returns the net. One that comes without weights gets random ones."""
    prototxt = min(path for path in model.glob("*.prototxt") if not {"solver", "train"} & set(path.stem.split("_")))
    trained = min(model.glob("*.caffemodel"), default=None)
    if trained:
        definition = schema.NetParameter(layer=[layer for layer in read_net(prototxt).layer if not layer.include])
    else:
        definition = runnable(prototxt)
    for layer in definition.layer:
        for shape in layer.input_param.shape[:1]:
            shape.dim[0] = 1
    net = Network(definition)
    if trained:
        load_weights(net, model.name, read_weights(trained))
    else:
        seed_weights(net)
    net.save(folder / "weights.caffemodel")
    write_prototxt(
        folder / "net.prototxt",
        definition if trained else for_oracles(definition, net),
    )
    (folder / "net.onnx").unlink(missing_ok=True)
    with suppress(RecaffeError):
        export_onnx(net, folder / "net.onnx")
    return net


def milliseconds(peers, net, folder):
    """Of each side that runs the net and agrees with us."""
    passes = passes_before_handover(sum(count for *_, count in multiply_adds(net)), len(net.layers))
    batch = {name: example(name, net.shapes[Value(name)], 1) for name in net.inputs}
    write_batches(folder, [batch], rounds=passes // 2)
    outputs = [name for name in net.outputs if name not in batch]
    last_layers = [net.graph.makers[net.value(name)].layer.name for name in outputs]
    sides = {
        "at first": ([*OURS, "forward"], 0),
        "recaffe": ([*OURS, "forward"], passes * 3 // 2 + 2),
        "OpenCV 4": ([peers.opencv, WORKER, "opencv", "forward", *last_layers], 1),
        "OpenVINO": ([sys.executable, WORKER, "openvino", "forward", *outputs], 1),
        "ONNX Runtime": ([sys.executable, WORKER, "onnxruntime", "forward", *outputs], 1),
    }
    times, answers = {}, []
    for name, (command, warm_up) in sides.items():
        with suppress(*[SystemExit] * (name in PEERS)):
            run(command, folder, WARM_UP=str(warm_up))
            with np.load(folder / "result.npz") as result:
                answers.append(result["answer"])
                if relative_error(answers[-1], answers[0]) <= 1e-3:
                    times[name] = 1000 * float(result["seconds"])
    return times


def forward(peers, folder):
    """milliseconds at the net's own size; "at first" is before recaffe hands a net to OpenVINO"""
    if "RECAFFE_CORPUS" not in os.environ:
        yield "Not run: set RECAFFE_CORPUS to a folder whose models/*/ and zoo/*/ each hold a deploy prototxt."
        return
    corpus, chosen, rows = Path(os.environ["RECAFFE_CORPUS"]), os.environ.get("NETS", "").split(), []
    for model in sorted([*corpus.glob("models/*"), *corpus.glob("zoo/*")]):
        if not chosen or model.name in chosen:
            try:
                rows.append(times := milliseconds(peers, write_case(model, folder), folder))
                yield f"{model.name}: " + ", ".join(f"{name} {time:.3g}" for name, time in times.items())
            except RecaffeError as error:
                yield f"{model.name}: not run. {str(error).splitlines()[0]}"
    for title, rivals in ("OpenCV 4", PEERS[:1]), ("the fastest peer", PEERS):
        raced = [(row, min(row[name] for name in rivals if name in row)) for row in rows if row.keys() & set(rivals)]
        for side in "recaffe", "at first":
            ratios = [theirs / row[side] for row, theirs in raced]
            mean = statistics.geometric_mean(ratios)
            yield f"{side}: {mean:.2f}x {title} over {len(ratios)} nets; least {min(ratios):.2f}x"
