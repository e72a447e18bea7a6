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


class Fcn(nn.Module):
    def __init__(self, layers, weights):
        super().__init__()
        self.layers = [layer for layer in layers if layer.bottom and layer.type != "SoftmaxWithLoss"]
        self.parts = nn.ModuleDict({layer.name: module_for(layer, weights.pop(layer.name, ())) for layer in layers})

    def forward(self, data):
        blobs = {"data": data}
        for layer in self.layers:
            bottoms = [blobs[name] for name in layer.bottom]
            if layer.type == "Crop":
                (offset,), (height, width) = layer.crop_param.offset, bottoms[1].shape[2:]
                top = bottoms[0][:, :, offset : offset + height, offset : offset + width]
            elif layer.type == "Eltwise":
                top = bottoms[0] + bottoms[1]
            else:
                top = self.parts[layer.name](*bottoms)
            blobs[layer.top[0]] = top
        return top


def training_step(layout, precision="float32", device="cpu"):
    layout, settings = getattr(torch, layout), read_solver("solver.prototxt")
    torch.backends.cudnn.allow_tf32 = False
    net = Fcn(read_net("net.prototxt").layer, read_weights("weights.caffemodel")).to(device, memory_format=layout)
    learned = [parameter for parameter in net.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in learned if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in learned if p.ndim == 1], "lr": 2 * settings.base_lr},
    ]
    optimiser = torch.optim.SGD(groups, settings.base_lr, settings.momentum, fused=True)

    def step(batch):
        optimiser.zero_grad()
        data, label = (torch.from_numpy(batch[name]).to(device, memory_format=layout) for name in ("data", "label"))
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16"):
            loss = F.cross_entropy(net(data), label[:, 0].long(), ignore_index=255)
        loss.backward()
        optimiser.step()
        return loss.item()

    return step
