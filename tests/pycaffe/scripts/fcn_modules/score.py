"""A user's own copy of FCN's scoring, on nothing but pycaffe."""

from datetime import datetime
from pathlib import Path

import numpy as np
from PIL import Image


def seg_tests(solver, save_format, dataset, layer):
    print(">>>", datetime.now(), "Begin seg tests")
    net, folder = solver.test_nets[0], Path(save_format.format(solver.iter))
    net.share_with(solver.net)
    folder.mkdir()
    counts, losses = np.zeros((net.blobs[layer].channels,) * 2), []
    for name in dataset:
        net.forward()
        truth, prediction = net.blobs["label"].data[0, 0].astype(int), net.blobs[layer].data[0].argmax(0)
        known = truth < len(counts)
        np.add.at(counts, (truth[known], prediction[known]), 1)
        losses.append(float(net.blobs["loss"].data))
        Image.fromarray(prediction.astype(np.uint8)).save(str(folder / (name + ".png")))
    hits, sizes = counts.diagonal(), counts.sum(1)
    iu = hits / (sizes + counts.sum(0) - hits)
    for name, value in [
        ("loss", np.mean(losses)),
        ("overall accuracy", hits.sum() / sizes.sum()),
        ("mean accuracy", np.mean(hits / sizes)),
        ("mean IU", iu.mean()),
        ("fwavacc", np.average(iu, weights=sizes)),
    ]:
        print(">>>", datetime.now(), "Iteration", solver.iter, name, value)
