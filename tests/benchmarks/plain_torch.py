"""An FCN in plain PyTorch: the same layers as torch.nn modules, with fused SGD and the default allocator."""

import torch
from torch import nn
from torch.nn import functional as F

from recaffe.formats.prototxt import read_net, read_solver
from recaffe.formats.weights import read_weights


def module_for(layer, arrays):
    options = layer.convolution_param
    if layer.type == "Convolution":
        module = nn.Conv2d(*arrays[0].shape[1::-1], options.kernel_size[0], padding=max(options.pad, default=0))
    elif layer.type == "Deconvolution":
        module = nn.ConvTranspose2d(*arrays[0].shape[:2], options.kernel_size[0], options.stride[0], bias=False)
    else:
        dropout = nn.Dropout(layer.dropout_param.dropout_ratio)
        return {"ReLU": nn.ReLU(inplace=True), "Pooling": nn.MaxPool2d(2, ceil_mode=True), "Dropout": dropout}.get(
            layer.type
        )
    for parameter, array in zip(module.parameters(), arrays, strict=True):
        parameter.data = torch.tensor(array)
    return module.requires_grad_(layer.type == "Convolution")


def training_step(layout, precision="float32", device="cpu"):
    layers, weights, settings = (
        read_net("net.prototxt").layer,
        read_weights("weights.caffemodel"),
        read_solver("solver.prototxt"),
    )
    layout = getattr(torch, layout)
    torch.backends.cudnn.allow_tf32 = False
    modules = nn.ModuleDict({layer.name: module_for(layer, weights.pop(layer.name, ())) for layer in layers})
    modules.to(device, memory_format=layout)
    learned = [parameter for parameter in modules.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in learned if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in learned if p.ndim == 1], "lr": 2 * settings.base_lr},
    ]
    optimiser = torch.optim.SGD(groups, settings.base_lr, settings.momentum, fused=True)

    def forward(blobs):
        for layer in layers:
            bottoms = [blobs[name] for name in layer.bottom]
            if layer.type == "Crop":
                (offset,), (height, width) = layer.crop_param.offset, bottoms[1].shape[2:]
                blobs[layer.top[0]] = bottoms[0][:, :, offset : offset + height, offset : offset + width]
            elif layer.type == "Eltwise":
                blobs[layer.top[0]] = bottoms[0] + bottoms[1]
            elif layer.type == "SoftmaxWithLoss":
                return F.cross_entropy(bottoms[0], bottoms[1][:, 0].long(), ignore_index=255)
            elif bottoms:
                blobs[layer.top[0]] = modules[layer.name](*bottoms)
        raise ValueError("The net has no loss.")

    def step(batch):
        optimiser.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16"):
            loss = forward({name: torch.from_numpy(x).to(device, memory_format=layout) for name, x in batch.items()})
        loss.backward()
        optimiser.step()
        return loss.item()

    return step
