"""`camvid_peer.py ROOT SECONDS`: trains segmentation_models.pytorch's FPN for that long, and leaves result.json.

Batches of four 256×256 crops, scales 0.75 to 1.5, flips, AdamW at 1e-3 with decay 0.01, 3% warm-up and `poly` 0.9.
"""

import json
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from torch.nn import functional as F

CLASSES, CROP = 11, 256
MEAN, DEVIATION = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])


def read(root, split):
    paths = sorted((root / split).iterdir())
    return [(cv2.imread(path)[..., ::-1], cv2.imread(root / f"{split}annot/{path.stem}.png", 0)) for path in paths]


def as_tensor(images):
    return torch.from_numpy((np.stack(images) - MEAN) / DEVIATION).permute(0, 3, 1, 2)


def sample(pairs, rng):
    image, label = pairs[rng.integers(len(pairs))]
    side = round(CROP / rng.uniform(0.75, 1.5))
    top, left = (rng.integers(length - side + 1) for length in label.shape)
    part = np.s_[top : top + side, left : left + side]
    image, label = (
        cv2.resize(image[part], (CROP, CROP)),
        cv2.resize(label[part], (CROP, CROP), interpolation=cv2.INTER_NEAREST_EXACT),
    )
    return (image[:, ::-1], label[:, ::-1]) if rng.random() < 0.5 else (image, label)


def train(model, pairs, seconds):
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.01, fused=True)
    rng, began, steps = np.random.default_rng(1), time.perf_counter(), 0
    while (done := (time.perf_counter() - began) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = 1e-3 * min(done / 0.03, 1) * (1 - done) ** 0.9
        images, labels = zip(*(sample(pairs, rng) for _ in range(4)), strict=True)
        with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
            loss = F.cross_entropy(
                model(as_tensor(images)), torch.from_numpy(np.stack(labels)).long(), ignore_index=CLASSES
            )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        steps += 1
    return steps


@torch.no_grad()
def mean_iu(model, pairs):
    counts = np.zeros((CLASSES + 1, CLASSES))
    for image, label in pairs:
        x = F.pad(as_tensor([image]), (0, -label.shape[1] % 32, 0, -label.shape[0] % 32))
        prediction = model(x)[0, :, : label.shape[0], : label.shape[1]].max(0).indices.numpy()
        counts += np.bincount((CLASSES * label.astype(int) + prediction).ravel(), minlength=counts.size).reshape(
            counts.shape
        )
    counts = counts[:CLASSES]
    return float(np.mean(counts.diagonal() / (counts.sum(0) + counts.sum(1) - counts.diagonal())))


if __name__ == "__main__":
    torch.manual_seed(1)
    root, model = (
        Path(sys.argv[1]),
        smp.FPN("tu-resnet18.a1_in1k", classes=CLASSES).to(memory_format=torch.channels_last),
    )
    steps = train(model, read(root, "train"), float(sys.argv[2]))
    Path("result.json").write_text(json.dumps([steps, mean_iu(model.eval(), read(root, "test"))]))
