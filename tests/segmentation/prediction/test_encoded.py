import io
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

from recaffe.cli.main import main as recaffe
from recaffe.data.dataset import Dataset
from recaffe.errors import RecaffeError
from recaffe.segmentation.prediction import encoded
from recaffe.segmentation.prediction.encoded import mask_of
from recaffe.segmentation.prediction.segmenter import Segmenter

OME = (
    '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:1">'
    '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint8" SizeX="40" SizeY="40" SizeC="1" '
    'SizeZ="1" SizeT="1"><TiffData><UUID FileName="{}">urn:uuid:{}</UUID></TiffData></Pixels></Image></OME>'
)
GREY = np.zeros((40, 40), np.uint8)


@pytest.fixture(scope="module")
def segmenter(model):
    return Segmenter.load(model, device="cpu")


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, photometric="minisblack", metadata=None, **options)
    return file.getvalue()


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
def test_the_mask_is_the_file_that_predict_writes(segmenter, model, dataset, tmp_path, suffix):
    image = tmp_path / f"a{suffix}"
    Image.fromarray(Dataset(dataset).splits["val"][0][0][..., ::-1]).save(image)
    assert recaffe(["predict", str(model), str(image), "--out", str(tmp_path / "out"), "--device", "cpu"]) == 0
    mask = mask_of(segmenter, image.read_bytes(), "It")
    assert mask == (tmp_path / "out/a.png").read_bytes()
    assert len(np.unique(Image.open(io.BytesIO(mask)))) > 1


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "is empty"),
        (b"photos/a.png", "is not a readable image"),
        (tiff(GREY)[:200], "is a damaged"),
        (tiff(np.stack([GREY] * 2)), "is a stack of 2 pages"),
        (tiff(np.zeros((50, 50), np.uint8)), "has 2,500 pixels"),
    ],
    ids=["empty", "path", "cut", "stack", "large"],
)
def test_a_refusal_calls_the_image_by_the_given_name(segmenter, content, complaint, monkeypatch):
    monkeypatch.setattr(encoded, "MOST_PIXELS", 2000)
    with pytest.raises(RecaffeError, match=f"^Row 7 .*{complaint}"):
        mask_of(segmenter, content, "Row 7")


def test_a_file_that_an_image_names_is_not_opened(segmenter, tmp_path):
    other, opened = tmp_path / "other.tif", []
    other.write_bytes(tiff(GREY))
    sys.addaudithook(lambda event, arguments: event == "open" and arguments[0] == str(other) and opened.append(other))
    assert mask_of(segmenter, tiff(GREY, description=OME.format(other, 1)), "It"), "it names itself"
    with pytest.raises(RecaffeError, match="refers to other files"):
        mask_of(segmenter, tiff(GREY, description=OME.format(other, 2)), "It")
    assert opened == []
