"""`camvid_peer.py ROOT ENCODER SECONDS`: trains segmentation_models.pytorch on CamVid, and leaves result.json.

It times a few steps, as `recaffe init` does, and then takes as many as fit. Batches of four 256×256 crops, scales
0.75 to 1.5, flips, AdamW at 1e-3 with decay 0.01, 3% warm-up and `poly` 0.9.
An encoder without batch normalisation learns slower.
"""

import json
import sys
import time
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from torch.nn import functional as F
from torch.optim.lr_scheduler import LambdaLR

CLASSES, CROP, TIMED_STEPS = 11, 256, 8
MEAN, DEVIATION = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])


class Peer(NamedTuple):
    name: str
    encoder_rate: float

    def model(self):
        torch.manual_seed(1)
        if not self.name.startswith("tu-vit"):
            return smp.FPN(self.name, classes=CLASSES).to(memory_format=torch.channels_last)
        # DPT fails on patches of 14, so timm resamples them. The widths are those of Depth Anything's small model.
        widths = {"decoder_intermediate_channels": (48, 96, 192, 384), "decoder_fusion_channels": 64}
        return smp.DPT(self.name, classes=CLASSES, patch_size=16, dynamic_img_size=True, **widths)


PEERS = {
    "mobilenet": Peer("tu-mobilenetv3_large_100.ra_in1k", 1e-3),
    "convnext": Peer("tu-convnext_tiny.in12k_ft_in1k", 2e-4),
    "dinov2": Peer("tu-vit_small_patch14_dinov2.lvd142m", 1e-5),
}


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


def train(peer, pairs, steps):
    """The model, and the seconds of each step."""
    model, rng, times = peer.model(), np.random.default_rng(1), []
    encoder = list(model.encoder.parameters())
    decoder = [each for name, each in model.named_parameters() if "encoder." not in name]
    groups = [{"params": encoder, "lr": peer.encoder_rate}, {"params": decoder, "lr": 1e-3}]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.01, fused=True)
    schedule = LambdaLR(optimiser, lambda step: min((step + 1) / (0.03 * steps), 1) * (1 - step / steps) ** 0.9)
    for _ in range(steps):
        began = time.perf_counter()
        images, labels = zip(*(sample(pairs, rng) for _ in range(4)), strict=True)
        with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
            loss = F.cross_entropy(
                model(as_tensor(images)), torch.from_numpy(np.stack(labels)).long(), ignore_index=CLASSES
            )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        times.append(time.perf_counter() - began)
    return model.eval(), times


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


def main(root, encoder, seconds):
    peer, pairs = PEERS[encoder], read(Path(root), "train")
    steps = round(float(seconds) / np.median(train(peer, pairs, TIMED_STEPS)[1]))
    model, _ = train(peer, pairs, steps)
    Path("result.json").write_text(json.dumps([steps, mean_iu(model, read(Path(root), "test"))]))


if __name__ == "__main__":
    main(*sys.argv[1:])
