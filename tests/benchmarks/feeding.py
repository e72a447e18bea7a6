"""Crops from photographs of 12 megapixels, beside crops from small ones. It needs 20 GB of free disk."""

import time
from dataclasses import replace

import cv2

from recaffe.data.dataset import Dataset
from recaffe.segmentation.config import ModelConfig
from recaffe.segmentation.tracker import Tracker
from recaffe.segmentation.training.loop import Training
from tests.gpu.presets import preset
from tests.gpu.scenes import scenes
from tests.segmentation.small import prepared

SIZES = {"large": (4000, 3000), "small": (640, 480)}
COUNT, STEPS = 160, 200


def per_second(work, count):
    began = time.perf_counter()
    for index in range(count):
        work(index)
    return count / (time.perf_counter() - began)


def large_images(peers, folder):
    """`tiny` with its preset at scale 1, on 160 JPEGs; and the loader alone, with 384-pixel crops, on one thread"""
    solvers = {}
    for name, size in SIZES.items():
        dataset = scenes(folder / name, COUNT, size)
        start = prepared(dataset, folder / name / "start", ModelConfig())
        recipe = preset("scratch", snapshot=0, test_interval=0, max_iter=10 * STEPS)
        solvers[name] = Training(recipe, Dataset(dataset), start, folder / name / "out", Tracker(), {}).solver
    for title in "The first", "The next", "The next":
        large, small = (per_second(lambda _, each=each: each.step(1), STEPS) for each in solvers.values())
        yield f"{title} {STEPS} steps: {large / small:.2f} of the speed   large {large:.1f}/s, small {small:.1f}/s"
    cv2.setNumThreads(1)
    for name, solver in solvers.items():
        sampler = solver.net.layers[0].sampler
        sampler.config = replace(preset("finetune").augment, crop_size=384)
        yield f"Loading alone, {name}: {per_second(lambda index, each=sampler: each.sample(2, index), 1000):.0f}/s"
    cv2.setNumThreads(-1)
