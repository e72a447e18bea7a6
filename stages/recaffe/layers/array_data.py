"""Data layers for arrays that are used as they are: in HDF5 files, or in the caller's memory."""

from functools import lru_cache
from itertools import groupby

import numpy as np
from torch import Tensor

from recaffe.data.batches.order import Order
from recaffe.errors import DataError, FormatError, NetError, located, shape_text, suggestion
from recaffe.formats import hdf5
from recaffe.formats.kinds import first_bytes, is_hdf5
from recaffe.formats.lists import numbered_lines
from recaffe.layers.feeding import Batch, Feeding
from recaffe.layers.layer import Layer, Shape, Tops
from recaffe.layers.registry import at_least, register
from recaffe.layers.transfer import to_device


@register("HDF5Data", bottoms=0, tops=at_least(1))
class HDF5Data(Feeding):
    """Each top is the dataset of its name, from the files that `source` lists. `shuffle` permutes files and rows."""

    def setup(self, *bottoms: Shape) -> None:
        if self.spec.HasField("transform_param"):
            raise NetError("has a transform_param, which HDF5Data does not apply. Transform the files, and remove it.")
        if is_hdf5(first_bytes(self.param.source, "a list of HDF5 files")):
            raise FormatError(
                f"{self.param.source} is an HDF5 file, not a list. Name it in a text file, and give that."
            )
        self.files, shapes = [], []
        for number, path in numbered_lines(self.param.source):
            with located(f"{self.param.source}:{number}"):
                shapes.append(self.stored_shapes(path))
            self.files.append(path)
        self.runs = tuple(found[0][0] for found in shapes)
        if not self.record_count:
            raise DataError(f"{self.param.source} leads to no samples. List one HDF5 file a line.")
        self.sample_shapes = [shape[1:] for shape in shapes[0]]
        for path, found in zip(self.files, shapes, strict=True):
            if [shape[1:] for shape in found] != self.sample_shapes:
                raise DataError(f"{path} has samples of other shapes than {self.files[0]}. Make them equal.")
        self.load = lru_cache(maxsize=2)(self.read_file)
        self.shuffle, self.workers = self.param.shuffle, int(len(self.files) > 1)

    def stored_shapes(self, path: str) -> list[Shape]:
        with hdf5.reading(path, "an HDF5 file of samples") as file:
            if missing := [top for top in self.spec.top if top not in file]:
                raise DataError(f'{path} has no dataset "{missing[0]}". {suggestion(missing[0], file)}')
            shapes = [tuple(file[top].shape) for top in self.spec.top]
        if not all(shape and shape[0] == shapes[0][0] for shape in shapes):
            found = " and ".join(map(shape_text, shapes))
            raise DataError(f"{path} has datasets of {found}. Give each one row for every sample.")
        return shapes

    def read_file(self, index: int) -> list[np.ndarray]:
        with hdf5.reading(self.files[index], "an HDF5 file of samples") as file:
            return [hdf5.read_floats(file[top]) for top in self.spec.top]

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [(self.batch_size, *shape) for shape in self.sample_shapes]

    def batch(self, order: Order, step: int) -> Batch:
        indices, starts = order.indices(step), np.cumsum((0, *self.runs))
        places = zip(np.searchsorted(starts, indices, "right") - 1, indices, strict=True)
        parts = []
        for file, group in groupby(places, key=lambda place: place[0]):
            rows = [index - starts[file] for _, index in group]
            parts.append([array[rows] for array in self.load(file)])
        return tuple(map(np.concatenate, zip(*parts, strict=True)))


@register("HDF5Output", bottoms=2, tops=0)
class HDF5Output(Layer):
    """Writes its bottoms, with four axes, as the datasets `data` and `label`. Each later pass adds its samples."""

    stateful = True
    has_written = False

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        if not self.param.file_name:
            raise NetError("needs a file_name in its hdf5_output_param.")
        if bottoms[0][:1] != bottoms[1][:1]:
            raise NetError(f"has bottoms of {' and '.join(map(shape_text, bottoms))}. Give both the same batch.")
        return []

    def forward(self, data: Tensor, label: Tensor) -> Tops:
        with hdf5.writing(self.param.file_name, extend=self.has_written) as file:
            for name, x in ("data", data), ("label", label):
                hdf5.append(file, name, x.detach().float().cpu().numpy().reshape(x.shape + (1,) * (4 - x.ndim)))
        self.has_written = True
        return ()


@register("MemoryData", bottoms=0, tops=2)
class MemoryData(Layer):
    """Batches from the arrays of `set_arrays`, untransformed."""

    stateful = True
    arrays: Batch = ()

    def set_arrays(self, data: np.ndarray, labels: np.ndarray) -> None:
        """The next pass starts at their first sample. They are not copied, so later writes to them count."""
        batch, *sample = self.shapes()[0]
        if list(data.shape[1:]) != sample or labels.size != len(data) or not len(data) or len(data) % batch:
            raise DataError(
                f"{self.place} was given {shape_text(data.shape)} data and {shape_text(labels.shape)} labels. "
                f"Give it samples of {shape_text(tuple(sample))}, one label each, in a multiple of {batch}."
            )
        self.arrays, self.first_step = (data, labels.reshape(-1, 1, 1, 1)), self.context.step

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        shape = self.param.batch_size, self.param.channels, self.param.height, self.param.width
        if 0 in shape:
            raise NetError("needs a batch_size, channels, height and width in its memory_data_param.")
        return [shape, (shape[0], 1, 1, 1) if self.arrays else shape[:1]]  # Caffe's labels change their shape so.

    def forward(self) -> Tops:
        if not self.arrays:
            raise NetError("has no data yet. Call net.set_input_arrays(data, labels) first.")
        context, size = self.context, self.param.batch_size
        if context.step < self.first_step:  # A test has begun again.
            self.first_step = 0
        start = ((context.step - self.first_step) * context.ranks + context.rank) * size % len(self.arrays[0])
        return tuple(to_device(np.array(x[start : start + size], np.float32), context.device) for x in self.arrays)
