"""Runs jobs in real Caffe, under Caffe's own Python 3.6: `oracle.py JOBS.json`, in the folder that has their files.

Job i leaves i.npz, or nothing if Caffe refuses it.
"""

import json
import os
import sys
from pathlib import Path

import caffe
import numpy as np
from values import blob_values, values


def set_blobs(net):
    for name, layer in zip(net._layer_names, net.layers):  # noqa: B905
        for index, blob in enumerate(layer.blobs):
            blob.data[...] = blob_values(name, layer.type, index, tuple(blob.shape))


def stored(net, field):
    return {
        f"{field} {name}.{index}": getattr(blob, field).copy()
        for name, blobs in net.params.items()
        for index, blob in enumerate(blobs)
    }


def run_net(net, phase=caffe.TEST, level=0, stages=None, weights=None, passes=1, backward=False, arrays=None):
    net = caffe.Net(net, phase, level=level, stages=stages, weights=weights)
    found = {"layers": list(net._layer_names), "outputs": net.outputs}
    if not passes:
        return dict(found, **{f"shape {name}": list(blob.shape) for name, blob in net.blobs.items()})
    if not weights:
        set_blobs(net)
    if arrays:
        net.set_input_arrays(values("image", arrays), values("label", arrays[:1]))
    for step in range(passes):
        for name in net.inputs:
            net.blobs[name].data[...] = values(f"{name if not weights else 'image'}.{step}", net.blobs[name].data.shape)
        net.forward()
        found.update({f"{step} {name}": blob.data.copy() for name, blob in net.blobs.items()})
    if backward:
        net.backward()
        found.update(stored(net, "diff"))
    return dict(found, **stored(net, "data"))


def run_solver(solver, steps, snapshot=None):
    solver = caffe.get_solver(solver)
    set_blobs(solver.net)
    if snapshot:
        solver.restore(snapshot)
    solver.step(steps)
    return stored(solver.net, "data")


def main():
    for index, job in enumerate(json.loads(Path(sys.argv[1]).read_text())):
        if not os.fork():  # Caffe aborts on what it refuses.
            np.savez(f"{index}.npz", **(run_solver if "solver" in job else run_net)(**job))
            os._exit(0)
        os.wait()


main()
