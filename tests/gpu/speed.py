"""`python -m tests.gpu.speed`: the train stage's steps beside plain PyTorch's, in bfloat16 on one GPU.

Ours include drawing and augmenting the samples, and the preset's own update rule. The peer gets a ready batch, cuDNN's
own search for kernels, fused AdamW, and the faster of the two memory layouts.
"""

import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

from recaffe.data.dataset import Dataset
from recaffe.data.sources import shapes
from recaffe.segmentation.config import ModelConfig
from recaffe.segmentation.tracker import Tracker
from recaffe.segmentation.training.loop import Training
from tests.benchmarks import plain_resnet, plain_torch
from tests.gpu.presets import preset
from tests.gpu.scenes import scenes
from tests.segmentation.small import prepared

MODELS = {
    "resnet18": (ModelConfig(architecture="resnet18"), "finetune"),
    "fcn8s": (ModelConfig(architecture="fcn", stride=8), "finetune-vgg"),
}
JOBS = [("resnet18", 4, 256), ("resnet18", 16, 512), ("fcn8s", 2, 256), ("fcn8s", 1, 500), ("fcn8s", 8, 512)]
"""The model, the batch and the crop. Each model's first job is its preset."""


def our_solver(job, dataset, start, out, device, **settings):
    model, batch, crop = job
    recipe = preset(MODELS[model][1], batch_size=batch, snapshot=0, test_interval=0)
    recipe = replace(recipe, augment=replace(recipe.augment, crop_size=crop), device=device, precision="bfloat16")
    return Training(replace(recipe, **settings), Dataset(dataset), start, out, Tracker(), {}).solver


def plain_step(job, solver, layout):
    """On the solver's first batch."""
    device, classes = solver.device, len(shapes.CLASSES)
    if job[0] == "resnet18":
        net = plain_resnet.Segmenter(classes)
    else:
        net = plain_torch.Fcn(solver.param.train_net_param.layer[1:-1], solver.net.weights())
    net.to(device, memory_format=layout)
    optimiser = torch.optim.AdamW([x for x in net.parameters() if x.requires_grad], 1e-4, fused=True)
    data = solver.net.layers[0]
    batch = [torch.from_numpy(x).pin_memory() for x in data.batch(data.order(), 0)]
    class_weights = torch.ones(classes, device=device)

    def step():
        images, labels = (x.to(device, non_blocking=True) for x in batch)
        optimiser.zero_grad()
        with torch.autocast(device.type, torch.bfloat16):
            scores = net((images.permute(0, 3, 1, 2) - 128.0).contiguous(memory_format=layout))
            loss = plain_resnet.entropy_and_dice(scores, labels.long(), class_weights)
        loss.backward()
        optimiser.step()

    return step


def seconds_per_step(step, steps=40, rounds=5):
    """The median of the rounds, after one that warms up."""
    times = []
    for _ in range(1 + rounds):
        began = time.perf_counter()
        for _ in range(steps):
            step()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - began) / steps)
    return statistics.median(times[1:])


def kernel_seconds_per_step(step, steps=20):
    """How long at least one kernel runs."""
    with profile(activities=[ProfilerActivity.CUDA]) as profiled:
        for _ in range(steps):
            step()
        torch.cuda.synchronize()
    kernels = [each for each in profiled.events() if each.device_type.name == "CUDA" and "HtoD" not in each.name]
    busy = reached = 0
    for start, end in sorted((each.time_range.start, each.time_range.end) for each in kernels):
        busy, reached = busy + max(end - max(start, reached), 0), max(end, reached)
    return busy / 1e6 / steps


def race(job, solver):
    ours = seconds_per_step(lambda: solver.step(1))
    busy = kernel_seconds_per_step(lambda: solver.step(1)) / ours
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, deterministic=False):
        layouts = torch.contiguous_format, torch.channels_last
        plain = min(seconds_per_step(plain_step(job, solver, layout), steps=20) for layout in layouts)
    times = f"recaffe {1000 * ours:.2f} ms, with the GPU busy {busy:.0%}; PyTorch {1000 * plain:.2f} ms"
    return "{}, {} of {}²: ".format(*job) + f"{plain / ours:.2f}x   {times}"


def main():
    if not torch.cuda.is_available():
        sys.exit("Nothing was timed: torch finds no GPU.")
    print(f"{torch.cuda.get_device_name()}; torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        dataset = scenes(folder)
        starts = {name: prepared(dataset, folder / name, config) for name, (config, _) in MODELS.items()}
        for job in JOBS:
            print(race(job, our_solver(job, dataset, starts[job[0]], folder / "out", "cuda")), flush=True)


if __name__ == "__main__":
    main()
