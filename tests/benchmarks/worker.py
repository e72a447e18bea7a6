"""Times one side of one job: `worker.py SIDE TASK [OPTION…]`, in a folder with net.prototxt and batches.npz.

It leaves the mean seconds of the batches after the first, and an answer to compare, in result.npz. It also runs under
Caffe's Python 3.6, where `caffe` is the real one; under `recaffe run`, it is ours.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

WEIGHTS = "weights.caffemodel"


def feed(net, batch):
    for name, array in batch.items():
        net.blobs[name].reshape(*array.shape)
        net.blobs[name].data[...] = array


def pycaffe(task, precision="float32", device="cpu"):
    import caffe

    if precision != "float32":
        caffe.set_precision(precision)
    if device != "cpu":
        caffe.set_mode_gpu()
    if task == "forward":
        net = caffe.Net("net.prototxt", caffe.TEST, weights=WEIGHTS)
        return lambda batch: feed(net, batch) or net.forward()[min(net.outputs)]
    solver = caffe.get_solver("solver.prototxt")
    solver.net.copy_from(WEIGHTS)

    def step(batch):
        feed(solver.net, batch)
        solver.step(1)
        return solver.net.blobs["loss"].data

    return step


def opencv(task, *outputs):
    import cv2

    net = cv2.dnn.readNetFromCaffe("net.prototxt", WEIGHTS)

    def forward(batch):
        for name, array in batch.items():
            net.setInput(array, name)
        return net.forward(outputs)[0]

    return forward


def onnxruntime(task, *outputs):
    from onnxruntime import InferenceSession

    session = InferenceSession("net.onnx")
    return lambda batch: session.run(outputs, batch)[0]


def openvino(task, *outputs):
    sys.modules["openvino_telemetry"] = None
    from openvino import Core

    model = Core().read_model("net.onnx")
    model.reshape({name: list(array.shape) for name, array in read_batches()[0].items()})
    request = Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}).create_infer_request()
    return lambda batch: request.infer(batch, share_inputs=True)[outputs[0]]


def torch(task, *options):
    from plain_torch import training_step

    return training_step(*options)


def read_batches():
    arrays, batches = np.load("batches.npz"), {}
    for key in arrays.files:
        index, name = key.split(" ", 1)
        batches.setdefault(int(index), {})[name] = arrays[key]
    return batches


def main(side, task, *options):
    work, batches = globals()[side](task, *options), read_batches()
    for _ in range(int(os.environ.get("WARM_UP", 0))):
        work(batches[0])
    seconds, answers = [], []
    for index in sorted(batches) * int(Path("rounds").read_text()):
        began = time.perf_counter()
        answer = work(batches[index])
        seconds.append(time.perf_counter() - began)
        if len(answers) < 3:
            answers.append(np.array(answer, np.float32).ravel())
    np.savez("result.npz", seconds=np.mean(seconds[max(1, len(seconds) // 10) :]), answer=np.concatenate(answers))


main(*sys.argv[1:])
