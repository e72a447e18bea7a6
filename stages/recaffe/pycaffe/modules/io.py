"""`caffe.io`: arrays to and from messages, and images as H×W×C floats, RGB, from 0 to 1."""

from collections.abc import Mapping, Sequence

import numpy as np
from google.protobuf.message import DecodeError

from recaffe.errors import DataError, FormatError, NetError, suggestion
from recaffe.formats import blobs, datum, schema
from recaffe.formats.files import PathLike
from recaffe.pycaffe.modules.proto import caffe_pb2  # noqa: F401  Scripts use `caffe.io.caffe_pb2`.

LUMINANCE = np.array([0.2125, 0.7154, 0.0721], np.float32)
"""Of red, green and blue, as pycaffe weighs them."""


def blobproto_to_array(blob: schema.BlobProto, return_diff: bool = False) -> np.ndarray:
    """In float64, as in pycaffe."""
    return blobs.to_array(blob, "diff" if return_diff else "data").astype(np.float64)


def array_to_blobproto(arr: np.ndarray, diff: np.ndarray | None = None) -> schema.BlobProto:
    return blobs.to_proto(np.asarray(arr), diff)


def arraylist_to_blobprotovector_str(arraylist: Sequence[np.ndarray]) -> bytes:
    return schema.BlobProtoVector(blobs=map(array_to_blobproto, arraylist)).SerializeToString()


def blobprotovector_str_to_arraylist(content: bytes) -> list[np.ndarray]:
    try:
        return [blobproto_to_array(blob) for blob in schema.BlobProtoVector.FromString(content).blobs]
    except DecodeError:
        raise FormatError("These bytes are not a BlobProtoVector. Pass all the bytes of one.") from None


def array_to_datum(arr: np.ndarray, label: int | None = None) -> schema.Datum:
    if arr.ndim != 3:
        raise DataError(f"A Datum holds channels × height × width, but the array is {arr.shape}. Give it three axes.")
    return datum.from_array(arr, label)


def datum_to_array(record: schema.Datum) -> np.ndarray:
    """C×H×W: uint8 from `data`, and float64 from `float_data`."""
    array = datum.to_array(record)
    return array.astype(np.uint8 if array.dtype == np.uint8 else np.float64)


def load_image(filename: PathLike, color: bool = True) -> np.ndarray:
    from recaffe.data.images import read_image

    rgb = read_image(filename)[..., ::-1].astype(np.float32) / 255
    return rgb if color else (rgb @ LUMINANCE)[..., None]


def resize_image(im: np.ndarray, new_dims: Sequence[int], interp_order: int = 1) -> np.ndarray:
    """As pycaffe does with scikit-image 0.15 or later: one or three channels are blurred before they shrink."""
    from scipy import ndimage

    image = np.asarray(im, np.float64)
    if image.ndim != 3 or not image.size or min(new_dims[:2]) < 1:
        raise DataError(
            f"Cannot resize an image of {image.shape} to {tuple(new_dims)}. Give height × width × channels, "
            "as in image[..., None] for grey, and sizes of 1 or more."
        )
    zoom = np.array([new_dims[0], new_dims[1], image.shape[2]]) / image.shape
    if image.shape[2] not in (1, 3):
        return ndimage.zoom(image, zoom, np.float32, interp_order, mode="mirror")
    blurred = ndimage.gaussian_filter(image, np.maximum(1 / zoom - 1, 0) / 2, mode="mirror")
    resized = ndimage.zoom(blurred, zoom, np.float32, interp_order, mode="mirror", grid_mode=True)
    return resized.clip(blurred.min(), blurred.max(), out=resized)


def oversample(images: Sequence[np.ndarray], crop_dims: Sequence[int]) -> np.ndarray:
    """Ten crops of each image: the four corners and the centre, then their mirror images."""
    height, width = crop_dims
    crops = []
    for image in images:
        bottom, right = image.shape[0] - height, image.shape[1] - width
        if min(bottom, right) < 0:
            raise DataError(f"An image of {image.shape[:2]} has no crop of {(height, width)}. Resize it first.")
        corners = (0, 0), (0, right), (bottom, 0), (bottom, right), (bottom // 2, right // 2)
        five = [image[top : top + height, left : left + width] for top, left in corners]
        crops += five + [crop[:, ::-1] for crop in five]
    return np.array(crops, np.float32)


class Transformer:
    """From images to a net's inputs and back. `inputs` gives each input's N×C×H×W shape."""

    def __init__(self, inputs: Mapping[str, Sequence[int]]) -> None:
        self.inputs = inputs
        self.transpose: dict[str, Sequence[int]] = {}
        self.channel_swap: dict[str, Sequence[int]] = {}
        self.raw_scale: dict[str, float] = {}
        self.mean: dict[str, np.ndarray] = {}
        self.input_scale: dict[str, float] = {}

    def preprocess(self, in_: str, data: np.ndarray) -> np.ndarray:
        """In this order: resize, transpose, swap channels, × raw_scale, − mean, × input_scale."""
        size = self._shape(in_)[1:]
        x = np.array(data, np.float32)
        if x.shape[:2] != size:
            x = resize_image(x, size)
        try:
            x = x.transpose(self.transpose.get(in_, range(x.ndim)))
            if in_ in self.channel_swap:
                x = x[list(self.channel_swap[in_])]
            x *= self.raw_scale.get(in_, 1)
            x -= self.mean.get(in_, 0)
        except (ValueError, IndexError):
            raise DataError(
                f'The image is {np.shape(data)}, and "{in_}" is {self._shape(in_)}. Give height × width × channels, '
                "with the input's channels, and check set_transpose."
            ) from None
        x *= self.input_scale.get(in_, 1)
        return x

    def deprocess(self, in_: str, data: np.ndarray) -> np.ndarray:
        shape = self._shape(in_)
        x = np.array(data, np.float32)
        x = x.reshape(shape) if x.size == np.prod(shape) else x.squeeze()
        x /= self.input_scale.get(in_, 1)
        x += self.mean.get(in_, 0)
        x /= self.raw_scale.get(in_, 1)
        if in_ in self.channel_swap:
            x = x[np.argsort(self.channel_swap[in_])]
        return x.transpose(np.argsort(self.transpose[in_]).tolist()) if in_ in self.transpose else x

    def set_transpose(self, in_: str, order: Sequence[int]) -> None:
        self.transpose[in_] = _order(order, len(self._shape(in_)), "axes")

    def set_channel_swap(self, in_: str, order: Sequence[int]) -> None:
        self.channel_swap[in_] = _order(order, self._shape(in_)[0], "channels")

    def set_raw_scale(self, in_: str, scale: float) -> None:
        self._shape(in_)
        self.raw_scale[in_] = scale

    def set_input_scale(self, in_: str, scale: float) -> None:
        self._shape(in_)
        self.input_scale[in_] = scale

    def set_mean(self, in_: str, mean: np.ndarray) -> None:
        """One value for each channel, or an image of the input's size."""
        shape, mean = self._shape(in_), np.asarray(mean)
        if mean.shape == shape[:1]:
            mean = mean[:, None, None]
        elif shape not in (mean.shape, (1, *mean.shape)):
            raise DataError(
                f'The mean is {mean.shape}, and "{in_}" is {shape}. Give an image of that shape, or one value for '
                "each channel: mean.mean(1).mean(1)."
            )
        self.mean[in_] = mean

    def _shape(self, name: str) -> tuple[int, ...]:
        """Of one sample."""
        if name not in self.inputs:
            raise NetError(f'The Transformer has no input "{name}". {suggestion(name, self.inputs)}')
        return tuple(self.inputs[name])[1:]


def _order(order: Sequence[int], count: int, kind: str) -> Sequence[int]:
    if len(order) != count:
        raise DataError(
            f"The order {tuple(order)} is for {len(order)} {kind}, but the input has {count}. List each once."
        )
    return order
