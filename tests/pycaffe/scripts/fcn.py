"""FCN's net.py, solve.py and infer.py, on a small net shaped like VGG."""

import contextlib
import io
from pathlib import Path

import caffe
import numpy as np
from caffe import layers as L
from caffe import params as P
from caffe.coord_map import crop
from PIL import Image
from recording import Record, fill_weights, write

import score
import surgery

CLASSES, MEAN = 3, (104.0, 116.7, 122.7)
record = Record()


def write_dataset(splits):
    """Bands of three colours. The images are PNGs under JPEG names, as JPEG decoders differ."""
    random = np.random.RandomState(1)
    colours = np.array([[200, 60, 60], [60, 200, 60], [60, 60, 200]])
    for folder in "JPEGImages", "SegmentationClass":
        Path("voc", folder).mkdir(parents=True)
    for split, ids in splits.items():
        write(f"voc/ImageSets/Segmentation/{split}.txt", "\n".join(ids))
        for name in ids:
            rows, columns = np.indices(random.randint(24, 40, 2))
            label = (rows // 16 + columns // 20 + random.randint(CLASSES)) % CLASSES
            image = colours[label] + random.randint(-50, 50, (*label.shape, 3))
            label[:2] = 255
            Image.fromarray(image.astype(np.uint8)).save(f"voc/JPEGImages/{name}.jpg", "PNG")
            mask = Image.fromarray(label.astype(np.uint8))
            mask.putpalette(list(range(255, -1, -1)) * 3)
            mask.save(f"voc/SegmentationClass/{name}.png")


def convolve(bottom, outputs, size=3, pad=1):
    multipliers = [{"lr_mult": 1, "decay_mult": 1}, {"lr_mult": 2, "decay_mult": 0}]
    return L.Convolution(bottom, num_output=outputs, kernel_size=size, pad=pad, param=multipliers)


def upsample(bottom, factor):
    options = {"num_output": CLASSES, "kernel_size": 2 * factor, "stride": factor, "bias_term": False}
    return L.Deconvolution(bottom, convolution_param=options, param=[{"lr_mult": 0}])


def add_body(n, pad):
    top = n.data
    for stage in 1, 2:
        n[f"conv{stage}"] = convolve(top, 4 * stage, pad=pad if stage == 1 else 1)
        n[f"relu{stage}"] = L.ReLU(n[f"conv{stage}"], in_place=True)
        n[f"pool{stage}"] = top = L.Pooling(n[f"relu{stage}"], pool=P.Pooling.MAX, kernel_size=2, stride=2)


def vgg():
    n = caffe.NetSpec()
    n.data = L.Input(shape={"dim": [1, 3, 12, 12]})
    add_body(n, pad=1)
    n.fc6 = L.InnerProduct(n.pool2, num_output=12)
    n.fc8 = L.InnerProduct(n.fc6, num_output=10)
    return n.to_proto()


def fcn(split):
    n = caffe.NetSpec()
    if split == "deploy":
        n.data = L.Input(shape={"dim": [1, 3, 30, 30]})
    else:
        options = {"voc_dir": "voc", "split": split, "mean": MEAN, "seed": 1337}
        n.data, n.label = L.Python(module="voc_layers", layer="VOCSegDataLayer", ntop=2, param_str=str(options))
    add_body(n, pad=14)
    n.fc6 = convolve(n.pool2, 12, pad=0)
    n.relu6 = L.ReLU(n.fc6, in_place=True)
    n.score_fr = convolve(n.relu6, CLASSES, 1, 0)
    n.upscore2 = upsample(n.score_fr, 2)
    n.score_pool1 = convolve(n.pool1, CLASSES, 1, 0)
    n.score_pool1c = crop(n.score_pool1, n.upscore2)
    n.fuse = L.Eltwise(n.upscore2, n.score_pool1c, operation=P.Eltwise.SUM)
    n.upscore = upsample(n.fuse, 2)
    n.score = crop(n.upscore, n.data)
    if split != "deploy":
        n.loss = L.SoftmaxWithLoss(n.score, n.label, loss_param={"normalize": False, "ignore_label": 255})
    return write(split + ".prototxt", n.to_proto())


write_dataset({"train": ["a", "b", "c", "d"], "val": ["e", "f", "g"]})
write(
    "solver.prototxt",
    f'train_net: "{fcn("train")}" test_net: "{fcn("val")}" test_iter: 3 test_interval: 999999999 '
    'test_initialization: false lr_policy: "fixed" base_lr: 1e-8 momentum: 0.9 weight_decay: 0.0005 max_iter: 100000 '
    'display: 20 average_loss: 20 snapshot: 15 snapshot_prefix: "fcn"',
)
base = caffe.Net(write("vgg.prototxt", vgg()), caffe.TEST)
fill_weights(base, scale=0.1)

solver = caffe.SGDSolver("solver.prototxt")
surgery.transplant(solver.net, base)
surgery.interp(solver.net, [name for name in solver.net.params if "up" in name])
val = np.loadtxt("voc/ImageSets/Segmentation/val.txt", dtype=str)
printed = io.StringIO()
for _ in range(3):
    solver.step(5)
    with contextlib.redirect_stdout(printed):
        score.seg_tests(solver, "predictions_{}", val, layer="score")
lines = [line.split()[3:] for line in printed.getvalue().splitlines()]
record("words", [" ".join(words[:-1]) for words in lines])
record("losses", [float(words[-1]) for words in lines if "loss" in words])
record("scores", [float(words[-1]) for words in lines if words[0] == "Iteration" and "loss" not in words])
record("prediction", np.array(Image.open("predictions_15/g.png")))

net = caffe.Net(fcn("deploy"), "fcn_iter_15.caffemodel", caffe.TEST)
image = (np.array(Image.open("voc/JPEGImages/e.jpg"), np.float32)[:, :, ::-1] - MEAN).transpose(2, 0, 1)
net.blobs["data"].reshape(1, *image.shape)
net.blobs["data"].data[...] = image
net.forward()
record("inferred", net.blobs["score"].data)
record("inside", net.blobs["pool2"].data)
record.save()
