"""A user's own copy of FCN's data layer, on nothing but pycaffe."""

import ast
import itertools
import random
from pathlib import Path

import caffe
import numpy as np
from PIL import Image


class VOCSegDataLayer(caffe.Layer):
    def setup(self, bottom, top):
        options = ast.literal_eval(self.param_str)
        self.root, self.mean = Path(options["voc_dir"]), options["mean"]
        ids = (self.root / "ImageSets/Segmentation" / (options["split"] + ".txt")).read_text().split()
        self.order = itertools.cycle(ids)
        if "train" in options["split"]:
            random.seed(options["seed"])
            self.order = (ids[random.randint(0, len(ids) - 1)] for _ in itertools.count())
        self.name = next(self.order)

    def reshape(self, bottom, top):
        image = np.array(Image.open(self.root / "JPEGImages" / (self.name + ".jpg")))
        label = np.array(Image.open(self.root / "SegmentationClass" / (self.name + ".png")))
        self.arrays = (image[:, :, ::-1] - self.mean).transpose(2, 0, 1), label[None]
        for index, array in enumerate(self.arrays):
            top[index].reshape(1, *array.shape)

    def forward(self, bottom, top):
        top[0].data[...], top[1].data[...] = self.arrays
        self.name = next(self.order)
