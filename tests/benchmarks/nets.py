"""The nets that are timed, with random weights."""

from recaffe.formats import schema
from recaffe.formats.prototxt import write_prototxt
from recaffe.layers.spec import layers as L
from recaffe.net.interpolation import interpolate
from recaffe.net.network import Network
from recaffe.segmentation.models import architectures

MSRA = {"type": "msra"}


def conv(x, outputs, kernel, relu=True, **options):
    x = L.Convolution(x, num_output=outputs, kernel_size=kernel, weight_filler=MSRA, **options)
    return L.ReLU(x, in_place=True) if relu else x


def dense(x, outputs, relu=False):
    x = L.InnerProduct(x, num_output=outputs, weight_filler={"type": "xavier"})
    return L.ReLU(x, in_place=True) if relu else x


def pool(x, kernel, method="MAX"):
    return L.Pooling(x, pool=method, kernel_size=kernel, stride=2)


def lenet(x):
    return dense(dense(pool(conv(pool(conv(x, 20, 5, relu=False), 2), 50, 5, relu=False), 2), 500, relu=True), 10)


def cifar10_quick(x):
    x = L.ReLU(pool(conv(x, 32, 5, relu=False, pad=2), 3), in_place=True)
    for outputs in 32, 64:
        x = pool(conv(x, outputs, 5, pad=2), 3, "AVE")
    return dense(dense(x, 64), 10)


def caffenet(x):
    x = L.LRN(pool(conv(x, 96, 11, stride=4), 3), alpha=1e-4)
    x = L.LRN(pool(conv(x, 256, 5, pad=2, group=2), 3), alpha=1e-4)
    x = pool(conv(conv(conv(x, 384, 3, pad=1), 384, 3, pad=1, group=2), 256, 3, pad=1, group=2), 3)
    for _ in range(2):
        x = L.Dropout(dense(x, 4096, relu=True), in_place=True)
    return dense(x, 1000)


def resnet50(x):
    def unit(x, outputs, kernel, stride=1, relu=True):
        x = conv(x, outputs, kernel, relu=False, stride=stride, pad=kernel // 2, bias_term=False)
        x = L.Scale(L.BatchNorm(x, in_place=True), bias_term=True, in_place=True)
        return L.ReLU(x, in_place=True) if relu else x

    x = pool(unit(x, 64, 7, 2), 3)
    for width, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(blocks):
            stride = 2 if width > 64 and not block else 1
            branch = unit(unit(unit(x, width, 1, stride), width, 3), 4 * width, 1, relu=False)
            x = L.ReLU(L.Eltwise(x if block else unit(x, 4 * width, 1, stride, relu=False), branch), in_place=True)
    return dense(L.Pooling(x, pool="AVE", global_pooling=True), 1000)


CLASSIC = {
    "LeNet": (lenet, (64, 1, 28, 28)),
    "CIFAR-10 quick": (cifar10_quick, (100, 3, 32, 32)),
    "CaffeNet": (caffenet, (32, 3, 227, 227)),
    "ResNet-50": (resnet50, (8, 3, 224, 224)),
}


def classifier(body, shape):
    net = body(L.Input(shape={"dim": list(shape)})).to_proto()
    net.layer[1].bottom[0] = net.layer[0].top[0] = "data"
    return with_loss(net, shape[:1])


def fcn(stride, classes=21):
    net = architectures.fcn(classes, stride)
    for layer in net.layer:
        if layer.type == "Convolution":
            layer.convolution_param.weight_filler.type = "msra" if not layer.name.startswith("score") else "xavier"
            layer.convolution_param.bias_filler.CopyFrom(schema.FillerParameter(type="gaussian", std=0.05))
    return net


def with_loss(net, label_shape):
    scores = net.layer[-1].top[0]
    net.layer.insert(
        1,
        schema.LayerParameter(name="label", type="Input", top=["label"], input_param={"shape": [{"dim": label_shape}]}),
    )
    net.layer.add(
        name="loss", type="SoftmaxWithLoss", bottom=[scores, "label"], top=["loss"], loss_param={"ignore_label": 255}
    )
    return net


def write(definition, folder, iterations=4):
    """net.prototxt, weights.caffemodel and solver.prototxt. Dropout drops next to nothing, so that the sides agree."""
    net = Network(definition)
    interpolate(net)
    net.save(folder / "weights.caffemodel")
    for layer in definition.layer:
        if layer.type == "Dropout":
            layer.dropout_param.dropout_ratio = 1e-7
        for options in layer.convolution_param, layer.inner_product_param:
            if options.HasField("weight_filler"):
                options.ClearField("weight_filler")
    write_prototxt(folder / "net.prototxt", definition)
    settings = {"base_lr": 1e-4, "lr_policy": "fixed", "momentum": 0.9, "weight_decay": 5e-4, "solver_mode": "CPU"}
    solver = schema.SolverParameter(
        train_net="net.prototxt", max_iter=iterations, snapshot_after_train=False, **settings
    )
    write_prototxt(folder / "solver.prototxt", solver)
