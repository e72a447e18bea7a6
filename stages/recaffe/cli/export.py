"""`recaffe export`: a model folder, or a prototxt with a caffemodel, as one ONNX file."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from recaffe.errors import ConfigError, OutputError


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "recaffe export",
        usage="%(prog)s (MODEL_DIR | PROTOTXT CAFFEMODEL) --out FILE",
        description="Write a model as ONNX, and check it in ONNX Runtime.",
    )
    parser.add_argument("model", type=Path, help="a folder that training wrote, or a deploy prototxt")
    parser.add_argument("weights", type=Path, nargs="?", help="the prototxt's caffemodel")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    parser.add_argument("--until", metavar="BLOB", help="end the prototxt's net at this blob")
    options = parser.parse_intermixed_args(arguments)
    if options.out.is_dir() or (options.out.exists() and options.out.suffix.lower() != ".onnx"):
        raise OutputError(f"{options.out} exists, and is not an ONNX file. Give --out a name that ends in .onnx.")
    if options.model.is_file() and not options.weights:
        raise ConfigError(
            f"{options.model} is a file. Give a model's folder, or a prototxt followed by its caffemodel."
        )
    if options.until and not options.weights:
        raise ConfigError("--until is for a prototxt with its caffemodel. Give those two files.")
    _export(options.model, options.weights, options.out, options.until)


def _export(model: Path, weights: Path | None, out: Path, until: str | None) -> None:
    from recaffe.errors import shape_text
    from recaffe.layers.layer import Context
    from recaffe.net.export import export_onnx
    from recaffe.net.loading import load_deployed
    from recaffe.segmentation.prediction.segmenter import load_model

    if weights:
        net = load_deployed(model, weights, Context().device, [until] if until else ())
        exported, meaning = export_onnx(net, out), "as in Caffe"
    else:
        net, card = load_model(model, Context().device)
        meaning = "BGR from 0 to 255; the model takes its own mean away"
        metadata = {"classes": json.dumps(card.classes), "palette": json.dumps(card.palette)}
        if card.bands:
            meaning = f"the file's bands, in its order and units; the model itself picks and scales bands {card.bands}"
            metadata["bands"] = json.dumps(asdict(card.bands))
        exported = export_onnx(net, out, card.input, {"input": meaning, **metadata})

    print(f"Wrote {out}")
    for name, sizes in exported.inputs.items():
        print(f"  input {name}: float32, {' x '.join(map(str, sizes))}, {meaning}")
    print(f"  outputs: {', '.join(net.outputs)}")
    sizes_checked = ", ".join(shape_text(shapes[0]) for shapes in exported.checked)
    print(f"  ONNX Runtime agrees within {exported.error:.1e} on {sizes_checked}")
