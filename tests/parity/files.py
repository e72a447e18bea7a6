"""The files that the cases read."""

import cv2
import h5py
import numpy as np

from recaffe.formats import datum
from recaffe.formats.blobs import write_blob
from recaffe.formats.database import write_database
from tests.parity.values import values

# One window of each kind, so that the sampler has no choice.
WINDOWS = "# 0\nlarge.png\n3\n12\n15\n2\n2 0.8 1 0 9 6\n1 0.1 6 5 14 10\n"


def picture(name, height=5, width=4):
    return (127 * (values(f"image {name}", (height, width, 3)) + 1)).astype(np.uint8)


def write_files(folder):
    pictures = [picture(index) for index in range(5)]
    databases = {
        "raw": [datum.raw_record(image, label) for label, image in enumerate(pictures)],
        "floats": [datum.from_array(image.transpose(2, 0, 1) / 3).SerializeToString() for image in pictures],
        "encoded": [datum.encoded_record(cv2.imencode(".png", image)[1].tobytes(), 7) for image in pictures],
        "mixed": [datum.raw_record(picture(size, size, 9 - size), size) for size in (3, 4, 6)],
    }
    for name, records in databases.items():
        with write_database(folder / name) as database:
            for index, record in enumerate(records):
                database.put(f"{index:08}", record)

    (folder / "images").mkdir()
    for name, image in [*enumerate(pictures), ("large", picture("large", 12, 15))]:
        cv2.imwrite(str(folder / "images" / f"{name}.png"), image)
    (folder / "images.txt").write_text("".join(f"{index}.png {index * 2}\n" for index in range(5)))
    (folder / "windows.txt").write_text(WINDOWS)

    write_blob(folder / "mean.binaryproto", 100 * values("positive mean", (3, 5, 4)))
    write_blob(folder / "square_mean.binaryproto", 100 * values("positive mean", (3, 7, 7)))
    write_blob(folder / "matrix.binaryproto", values("positive matrix", (3, 3)))

    for name, count in ("a.h5", 7), ("b.h5", 3):
        with h5py.File(folder / name, "w") as file:
            file["data"] = values(name, (count, 2, 3, 3))
            file["label"] = values(f"label {name}", (count,)).astype(np.int32)
            file["target"] = values(f"target {name}", (count, 2)).astype(np.float64)
    (folder / "files.txt").write_text("a.h5\nb.h5\n")
