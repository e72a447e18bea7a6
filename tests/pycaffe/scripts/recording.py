"""For the scripts in this folder, which run unchanged on real Caffe (Python 3.6) and on recaffe."""

import sys
import zlib
from pathlib import Path

import numpy as np


class Record:
    """Arrays by name, saved to the file that the script's first argument names."""

    def __init__(self):
        self.arrays = {}

    def __call__(self, name, value):
        if isinstance(value, dict):
            self(name + " keys", sorted(value))
            for key in sorted(value):
                self(name + " " + key, value[key])
        else:
            assert name not in self.arrays, name
            self.arrays[name] = np.array(value)

    def net(self, name, net, *fields):
        for field in fields:
            self(name + " " + field, {key: getattr(blob, field) for key, blob in net.blobs.items()})

    def params(self, name, net, field):
        for layer, blobs in net.params.items():
            for index, blob in enumerate(blobs):
                self(f"{name} {layer}[{index}].{field}", getattr(blob, field))

    def save(self):
        np.savez_compressed(sys.argv[1], **self.arrays)


def noise(name, *shape):
    return np.random.RandomState(zlib.crc32(name.encode())).randn(*shape).astype(np.float32)


def fill_weights(net, scale=0.3):
    for layer, blobs in net.params.items():
        if net.layer_dict[layer].type != "BatchNorm":
            for index, blob in enumerate(blobs):
                blob.data[...] = scale * noise(f"{layer}{index}", *blob.data.shape)


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(str(content))
    return path
