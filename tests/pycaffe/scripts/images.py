"""caffe.io, Classifier and coord_map."""

import caffe
import caffe.io
import numpy as np
from caffe import layers as L
from caffe.coord_map import coord_map_from_to, crop
from PIL import Image
from recording import Record, fill_weights, noise, write

record = Record()
pixels = np.random.RandomState(0).randint(0, 256, (21, 16, 3)).astype(np.uint8)
Image.fromarray(pixels).save("colour.png")
Image.fromarray(pixels[..., 0]).save("grey.png")
image = caffe.io.load_image("colour.png")
record("colour", image)
record("as grey", caffe.io.load_image("colour.png", color=False))
record("grey as colour", caffe.io.load_image("grey.png"))
record("smaller", caffe.io.resize_image(image, (6, 7)))
record("larger", caffe.io.resize_image(image[:7, :5, :1], (10, 13)))
record("two channels", caffe.io.resize_image(image[..., :2], (9, 11)))
record("oversampled", caffe.io.oversample([image[:8, :7], image[8:16, :7]], (5, 4)))

for name, array in ("bytes", pixels[:3, :2]), ("floats", noise("datum", 2, 3, 2).astype(float)):
    datum = caffe.io.array_to_datum(array, 3)
    record(name + " datum", list(datum.SerializeToString()))
    record(name + " array", caffe.io.datum_to_array(datum))
blob = caffe.io.array_to_blobproto(noise("data", 2, 3), noise("diff", 2, 3))
record("blob", list(blob.SerializeToString()))
record("blob diff", caffe.io.blobproto_to_array(blob, return_diff=True))
vector = caffe.io.arraylist_to_blobprotovector_str([noise("one", 2), noise("two", 1, 3)])
record("vector", caffe.io.blobprotovector_str_to_arraylist(vector)[1])

transformer = caffe.io.Transformer({"data": (1, 3, 8, 6)})
transformer.set_transpose("data", (2, 0, 1))
transformer.set_mean("data", np.array([104, 117, 123]))
transformer.set_raw_scale("data", 255)
transformer.set_input_scale("data", 0.1)
transformer.set_channel_swap("data", (1, 2, 0))
record("preprocessed", transformer.preprocess("data", image))
record("deprocessed", transformer.deprocess("data", noise("blob", 1, 3, 8, 6)))

n = caffe.NetSpec()
n.data = L.Input(shape={"dim": [4, 3, 8, 6]})
n.fc = L.InnerProduct(n.data, num_output=4)
net = caffe.Net(write("deploy.prototxt", n.to_proto()), caffe.TEST)
fill_weights(net)
net.save("net.caffemodel")
classifier = caffe.Classifier(
    "deploy.prototxt",
    "net.caffemodel",
    image_dims=(11, 9),
    mean=noise("mean", 3, 8, 6),
    raw_scale=255,
    channel_swap=(2, 1, 0),
)
record("centre crop", classifier.predict([image, image[::-1]], oversample=False))

n.conv = L.Convolution(n.data, num_output=2, kernel_size=3, pad=10)
n.pool = L.Pooling(n.conv, kernel_size=2, stride=2)
n.up = L.Deconvolution(n.pool, convolution_param={"num_output": 2, "kernel_size": 4, "stride": 2})
n.cropped = crop(n.up, n.data)
record("crop offset", n.to_proto().layer[-1].crop_param.offset[0])
record("map", [np.mean(part) for part in coord_map_from_to(n.pool, n.data)])
record.save()
