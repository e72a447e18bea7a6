"""Python layers as people write them."""

import caffe
import numpy as np


class Counter(caffe.Layer):
    """Its samples depend on how often each method has been called."""

    def setup(self, bottom, top):
        self.size, self.reshapes, self.forwards = int(self.param_str), 0, 0

    def reshape(self, bottom, top):
        self.reshapes += 1
        top[0].reshape(self.size, 3)
        top[1].reshape(self.size, 2)

    def forward(self, bottom, top):
        self.forwards += 1
        top[0].data[...] = np.sin(np.arange(top[0].count) + self.reshapes).reshape(-1, 3)
        top[1].data[...] = np.cos(self.forwards + self.phase)


class Gain(caffe.Layer):
    def setup(self, bottom, top):
        self.blobs.add_blob(bottom[0].channels)
        self.blobs[0].data[...] = 0.5

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        top[0].data[...] = bottom[0].data * self.blobs[0].data

    def backward(self, top, propagate_down, bottom):
        self.blobs[0].diff[...] += (top[0].diff * bottom[0].data).sum(0)
        if propagate_down[0]:
            bottom[0].diff[...] = top[0].diff * self.blobs[0].data


class SquaredError(caffe.Layer):
    def setup(self, bottom, top):
        pass

    def reshape(self, bottom, top):
        top[0].reshape(1)

    def forward(self, bottom, top):
        self.error = bottom[0].data - bottom[1].data
        top[0].data[...] = np.sum(self.error**2) / bottom[0].num / 2

    def backward(self, top, propagate_down, bottom):
        assert list(propagate_down) == [True, False]
        bottom[0].diff[...] = top[0].diff[0] * self.error / bottom[0].num
