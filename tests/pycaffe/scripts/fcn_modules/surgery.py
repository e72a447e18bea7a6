"""A user's own copy of FCN's surgery, on nothing but pycaffe."""

import numpy as np


def transplant(new_net, net):
    for name in set(net.params) & set(new_net.params):
        for index, blob in enumerate(net.params[name]):
            new_net.params[name][index].data.flat = blob.data.flat


def interp(net, layers):
    for name in layers:
        channels, _, size, _ = net.params[name][0].data.shape
        tent = 1 - abs(np.arange(size) - (size - 1) / 2) / ((size + 1) // 2)
        net.params[name][0].data[range(channels), range(channels)] = np.outer(tent, tent)
