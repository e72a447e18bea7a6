"""The jobs. Each yields its lines of the report, and stops the run if the sides' answers differ."""

import os
import statistics
import sys
from pathlib import Path

import cv2
import numpy as np
import torch

from recaffe.formats import datum, schema
from recaffe.formats.blobs import read_blob
from recaffe.formats.database import open_database, write_database
from recaffe.formats.prototxt import write_prototxt
from recaffe.net.hardware import has_bfloat16
from tests.benchmarks import nets
from tests.benchmarks.peers import RECAFFE, Run, run

WORKER = Path(__file__).with_name("worker.py")
OURS = [*RECAFFE, "run", WORKER, "pycaffe"]
IMAGE_SIZES = [(375, 500), (500, 333), (281, 500), (366, 489)]
"""The first warms up. Each of the others is new to the net when it is timed."""
LAYOUTS = ("contiguous_format", "channels_last")


def write_batches(folder, batches, rounds=1):
    arrays = {
        f"{index} {name}": x.astype(np.float32) for index, batch in enumerate(batches) for name, x in batch.items()
    }
    np.savez(folder / "batches.npz", **arrays)
    (folder / "rounds").write_text(str(rounds))


def images(labelled, sizes=IMAGE_SIZES):
    rng = np.random.default_rng(0)
    for size in sizes:
        data = {"data": rng.standard_normal((1, 3, *size))}
        yield data | {"label": rng.integers(0, 21, (1, 1, *size))} if labelled else data


def race(folder, sides, tolerance=1e-4):
    """Each side's seconds per batch and peak memory. The first side is ours."""
    runs, answers = {}, []
    for name, command in sides.items():
        gigabytes = run(command, folder).gigabytes
        with np.load(folder / "result.npz") as result:
            runs[name] = Run(float(result["seconds"]), gigabytes)
            answers.append(result["answer"])
        error = np.linalg.norm(answers[-1] - answers[0]) / np.linalg.norm(answers[-1])
        if not error <= tolerance:
            sys.exit(f"{name} and recaffe differ by {error:.2g}.")
    return runs


def report(title, runs):
    """The ratio is to the fastest of the peers."""
    ours, *peers = runs.values()
    best = min(peer.seconds for peer in peers)
    sides = ", ".join(f"{name} {side.seconds:.3g} s ({side.gigabytes:.1f} GB)" for name, side in runs.items())
    return f"{title}: {best / ours.seconds:.2f}x   {sides}"


def fcn_training(folder, ours, peers, *options, tolerance, rounds=1):
    plain = {f"PyTorch {layout}": [sys.executable, WORKER, "torch", "step", layout, *options] for layout in LAYOUTS}
    write_batches(folder, images(labelled=True), rounds)
    for stride in 32, 16, 8:
        nets.write(nets.with_loss(nets.fcn(stride), [1, 1, 500, 500]), folder)
        yield report(f"FCN-{stride}s", race(folder, {"recaffe": [*ours, *options], **peers, **plain}, tolerance))


def fcn_step(peers, folder):
    """a training step in float32, on whole images of changing size"""
    caffe = {"Caffe": [peers.caffe / "python", WORKER, "pycaffe", "step"]}
    # Caffe sums the pixels' losses one by one in float32, which costs it a digit.
    yield from fcn_training(folder, [*OURS, "step"], caffe, tolerance=1e-3)


def fcn_bfloat16(peers, folder):
    """the same in bfloat16, beside PyTorch with autocast"""
    if has_bfloat16(torch.device("cpu")):
        yield from fcn_training(folder, [*OURS, "step"], {}, "bfloat16", tolerance=2e-2)
    else:
        yield "Not run: this processor has no bfloat16."


def fcn_cuda(peers, folder):
    """the same on a GPU"""
    if not torch.cuda.is_available():
        yield "Not run: there is no GPU."
        return
    for precision, tolerance in ("float32", 1e-3), ("bfloat16", 2e-2):
        for line in fcn_training(folder, [*OURS, "step"], {}, precision, "cuda", tolerance=tolerance, rounds=20):
            yield f"{precision}, {line}"


def fcn_forward(peers, folder):
    """Net.forward in float32, on whole images of changing size"""
    sides = {
        "recaffe": [*OURS, "forward"],
        "Caffe": [peers.caffe / "python", WORKER, "pycaffe", "forward"],
        "OpenCV 4": [peers.opencv, WORKER, "opencv", "forward", "score"],
    }
    write_batches(folder, images(labelled=False))
    for stride in 32, 16, 8:
        nets.write(nets.fcn(stride), folder)
        yield report(f"FCN-{stride}s", race(folder, sides))


def fcn_memory(peers, folder):
    """the peak of `train` for FCN-8s, with the same settings, over 20 images that all differ in size"""
    sizes = [*IMAGE_SIZES, *((500, side)[:: (-1) ** side] for side in range(374, 294, -5))]
    net = nets.with_loss(nets.fcn(8), [1, 1, 500, 500])
    nets.write(net, folder, iterations=len(sizes))
    for index, name in enumerate(("data", "label")):
        (folder / name).mkdir()
        with write_database(folder / name, "lmdb") as database:
            for key, batch in enumerate(images(labelled=True, sizes=sizes)):
                database.put(f"{key:02}", datum.from_array(batch[name][0].astype(np.float32)).SerializeToString())
        source = {"source": name, "backend": "LMDB", "batch_size": 1}
        net.layer[index].CopyFrom(schema.LayerParameter(name=name, type="Data", top=[name], data_param=source))
    write_prototxt(folder / "net.prototxt", net)
    train = ["train", "-solver", "solver.prototxt", "-weights", "weights.caffemodel"]
    ours, theirs = (run([*program, *train], folder).gigabytes for program in (RECAFFE, [peers.caffe / "caffe"]))
    yield f"FCN-8s: {ours / theirs:.2f} of Caffe's   recaffe {ours:.2f} GB, Caffe {theirs:.2f} GB"


def classic_step(peers, folder):
    """a training step, through solver.step(1)"""
    rng = np.random.default_rng(0)
    for name, (body, shape) in nets.CLASSIC.items():
        nets.write(nets.classifier(body, shape), folder)
        batches = [{"data": rng.standard_normal(shape), "label": rng.integers(0, 10, shape[0])} for _ in range(4)]
        write_batches(folder, batches, rounds=max(300_000 // np.prod(shape[1:]) // 10, 1))
        sides = {"recaffe": [*OURS, "step"], "Caffe": [peers.caffe / "python", WORKER, "pycaffe", "step"]}
        yield report(f"{name}, batch {shape[0]}", race(folder, sides, tolerance=1e-3))


def settle(inputs):
    """So that no side waits for the other's writes, and each finds its input in memory."""
    os.sync()
    for path in inputs:
        with path.open("rb") as file:
            while file.read(2**24):
                pass


def tools(peers, folder):
    """whole processes, on 20,000 JPEGs of 500×375 resized to 256×256"""
    rng = np.random.default_rng(0)
    for index in range(20_000):
        if index < 200:
            layers = [
                cv2.resize(rng.normal(0, 700 / cells**0.8, (cells * 3 // 4, cells, 3)), (500, 375))
                for cells in (20, 80, 250)
            ]
            cv2.imwrite(
                str(folder / f"{index}.jpg"),
                (128 + sum(layers)).clip(0, 255).astype(np.uint8),
                [cv2.IMWRITE_JPEG_QUALITY, 90],
            )
        else:
            os.link(folder / f"{index % 200}.jpg", folder / f"{index}.jpg")
    (folder / "list").write_text("".join(f"{index}.jpg {index % 1000}\n" for index in range(20_000)))

    def race_tool(tool, arguments, inputs, rounds=1):
        """The median of the rounds."""
        runs = {"recaffe": [], "Caffe": []}
        for _ in range(rounds):
            for side, program in zip(runs, ([*RECAFFE, tool], [peers.caffe / tool]), strict=True):
                settle(folder.glob(inputs))
                runs[side].append(run([*program, *arguments.format(side=side).split()], folder))
        return report(tool, {side: statistics.median_low(found) for side, found in runs.items()})

    yield race_tool("convert_imageset", "--resize_width=256 --resize_height=256 ./ list {side}", "*.jpg")
    ours, theirs = (open_database(folder / side) for side in ("recaffe", "Caffe"))
    difference = np.abs(datum.decode(ours[19_999])[0].astype(int) - datum.decode(theirs[19_999])[0]).mean()
    if list(ours.keys) != list(theirs.keys) or difference > 4:  # The JPEG decoders fill in colour differently.
        sys.exit(f"The databases differ, by {difference:.1f} grey levels.")
    yield race_tool("compute_image_mean", "Caffe {side}.mean", "Caffe/data.mdb", rounds=5)
    np.testing.assert_equal(*(read_blob(folder / f"{side}.mean") for side in ("recaffe", "Caffe")))
