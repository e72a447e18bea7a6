"""Our `resnet18` and its loss as one would write them in plain PyTorch."""

import torch
from torch import nn
from torch.nn import functional as F


def unit(inputs, outputs, kernel, stride=1, relu=True):
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), *[nn.ReLU(inplace=True)] * relu)


def doubled(x):
    return F.interpolate(x, scale_factor=2, mode="bilinear")


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.branch = nn.Sequential(unit(inputs, outputs, 3, stride), unit(outputs, outputs, 3, relu=False))
        self.shortcut = unit(inputs, outputs, 1, stride, relu=False) if stride > 1 else nn.Identity()

    def forward(self, x):
        return (self.branch(x) + self.shortcut(x)).relu_()


class Segmenter(nn.Module):
    def __init__(self, classes, width=64, detail=16):
        super().__init__()
        widths = [64, 128, 256, 512]
        self.stem = unit(3, 64, 7, 2)
        self.stages = nn.ModuleList(nn.Sequential(Block(max(w // 2, 64), w), Block(w, w)) for w in widths)
        self.laterals = nn.ModuleList(unit(w, width, 1) for w in reversed(widths))
        self.mixes = nn.ModuleList(unit(width, width, 3) for _ in widths[1:])
        self.context, self.edges = unit(width, detail, 1, relu=False), unit(64, detail, 1, relu=False)
        self.classifier, self.detail_classifier = nn.Conv2d(width, classes, 1), nn.Conv2d(detail, classes, 3, padding=1)

    def forward(self, x):
        stem = self.stem(x)
        features = [F.max_pool2d(stem, 3, 2, 1)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        x = self.laterals[0](features.pop())
        for lateral, mix in zip(self.laterals[1:], self.mixes, strict=True):
            x = mix(doubled(x) + lateral(features.pop()))
        detail = (doubled(self.context(x)) + self.edges(stem)).relu_()
        return doubled(doubled(self.classifier(x)) + self.detail_classifier(detail))


def entropy_and_dice(scores, labels, class_weights):
    labelled = (labels != 255)[:, None]
    truth = labels[:, None] == torch.arange(scores.shape[1], device=scores.device).view(-1, 1, 1)
    p = scores.softmax(1) * labelled
    overlap, predicted, true = ((p * truth).sum((0, 2, 3)), p.sum((0, 2, 3)), truth.sum((0, 2, 3)))
    dice = (2 * overlap + 1) / (predicted + true + 1)
    return F.cross_entropy(scores, labels, class_weights, ignore_index=255) + 0.5 * (1 - dice.mean())
