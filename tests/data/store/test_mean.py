import cv2
import numpy as np
import pytest

from recaffe.data.store.mean import compute_mean
from recaffe.formats import datum, schema
from recaffe.formats.database import open_database, write_database


def record(array, kind):
    if kind == "encoded":
        return schema.Datum(data=cv2.imencode(".png", array.transpose(1, 2, 0))[1].tobytes(), encoded=True)
    return datum.from_array(array.astype(np.float32) if kind == "float" else array)


@pytest.mark.parametrize("widths", [[5], [5, 2, 9]])
@pytest.mark.parametrize("kinds", [["raw"], ["raw", "encoded"], ["encoded", "raw"], ["float", "raw", "encoded"]])
def test_any_mixture_of_records_has_its_exact_mean(tmp_path, kinds, widths):
    rng = np.random.default_rng(0)
    # Bright, and more than a sum of 16 bits can hold.
    arrays = [rng.integers(254, 256, (3, 3, rng.choice(widths)), np.uint8) for _ in range(600)]
    with write_database(tmp_path, "lmdb") as database:
        for index, array in enumerate(arrays):
            database.put(f"{index:03}", record(array, kinds[index % len(kinds)]).SerializeToString())
    mean = compute_mean(open_database(tmp_path))
    assert mean.channel_means == np.concatenate(arrays, axis=2).mean(axis=(1, 2)).tolist()
    np.testing.assert_equal(mean.image, np.float32(np.mean(arrays, axis=0)) if len(widths) == 1 else None)
