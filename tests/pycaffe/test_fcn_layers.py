from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import recaffe as caffe
from recaffe import layers as L
from recaffe.errors import FormatError, NetError

pytestmark = pytest.mark.usefixtures("workspace")

RGB = np.full((2, 2, 3), (10, 20, 30), np.uint8)
LABELS = np.array([[0, 1], [2, 3]], np.uint8)


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            Image.fromarray(content).save(name, "PNG")
        elif isinstance(content, dict):
            savemat(name, content)
        else:
            Path(name).write_bytes(content.encode())


def tops_of(module, layer, count, param_str):
    tops = L.Python(module=module, layer=layer, ntop=count, param_str=str(param_str))
    Path("net.prototxt").write_text(str(caffe.to_proto(*tops)))
    return [array[0] for array in caffe.Net("net.prototxt", caffe.TEST).forward().values()]


def test_sbd_gives_bgr_less_the_mean_from_a_list_as_windows_saves_it():
    write({"sbd/val.txt": "\ufeffé 1 \r\n\r\n", "sbd/img/é 1.jpg": RGB})
    write({"sbd/cls/é 1.mat": {"GTcls": {"Segmentation": LABELS}}})
    image, label = tops_of("voc_layers", "SBDDSegDataLayer", 2, "dict(sbdd_dir='sbd', split='val', mean=(1, 2, 3))")
    assert image[:, 0, 0].tolist() == [29, 18, 7] and label.tolist() == [LABELS.tolist()]


def test_nyud_gives_the_tops_asked_for():
    write({"n/test.txt": "5", "n/data/images/img_5.png": RGB, "n/data/hha/img_5.png": RGB})
    write(
        {
            "n/data/depth/img_5.png": np.full((2, 2), 3000, np.uint16),
            "n/segmentation/img_5.mat": {"segmentation": LABELS},
        }
    )
    options = {"nyud_dir": "n", "split": "test", "tops": ["label", "hha", "depth", "color"]}
    label, hha, depth, colour = tops_of("nyud_layers", "NYUDSegDataLayer", 4, options)
    assert label.tolist() == [[[255, 0], [1, 2]]]
    assert hha[:, 0, 0] == pytest.approx([10 - 132.431, 20 - 94.076, 30 - 118.477])
    assert depth == pytest.approx(np.full((1, 2, 2), np.log(3000) - 7.844), abs=1e-5)
    assert colour[:, 0, 0] == pytest.approx([30 - 116.190, 20 - 97.203, 10 - 92.318])


def test_sift_flow_gives_two_labels():
    stem = "spatial_envelope_256x256_static_8outdoorcategories/a"
    write({"s/test.txt": "a", f"s/Images/{stem}.jpg": RGB, f"s/SemanticLabels/{stem}.mat": {"S": LABELS}})
    write({f"s/GeoLabels/{stem}.mat": {"S": LABELS.astype(int) - 1}})
    image, semantic, geometric = tops_of(
        "siftflow_layers", "SIFTFlowSegDataLayer", 3, {"siftflow_dir": "s", "split": "test"}
    )
    assert image[:, 0, 0] == pytest.approx([30 - 114.578, 20 - 115.294, 10 - 108.353])
    assert semantic.ravel().tolist() == [255, 0, 1, 2] and geometric.ravel().tolist() == [255, 255, 0, 1]


def test_pascal_context_renumbers_the_common_classes():
    write({"v/VOC2010/ImageSets/Main/val.txt": "a", "v/VOC2010/JPEGImages/a.jpg": RGB})
    write(
        {"c/labels.txt": "1: potted plant\n2: rare\n3: table\n", "c/59_labels.txt": "1: diningtable\n2: pottedplant\n"}
    )
    write({"c/trainval/a.mat": {"LabelMap": LABELS}})
    options = {"voc_dir": "v", "context_dir": "c", "split": "val"}
    assert tops_of("pascalcontext_layers", "PASCALContextSegDataLayer", 2, options)[1].ravel().tolist() == [0, 2, 0, 1]


@pytest.mark.parametrize(
    "param_str", ["open('ran', 'w')", "{'split': open('ran', 'w')}", "dict(a=open('ran', 'w'))", "{"]
)
def test_param_str_is_never_evaluated(param_str):
    with pytest.raises(NetError, match="never evaluated"):
        tops_of("voc_layers", "VOCSegDataLayer", 2, param_str)
    assert not Path("ran").exists()


@pytest.mark.parametrize("wrong", [{"sbdd_dir": None}, {"split": 5}, {"mean": "0"}, {"mean": (1, 2)}, {"seed": [1]}])
def test_param_str_value_of_the_wrong_kind_is_named(wrong):
    with pytest.raises(NetError, match=f"has {next(iter(wrong))} .* in its param_str"):
        tops_of("voc_layers", "SBDDSegDataLayer", 2, {"sbdd_dir": "sbd", "split": "val", "mean": 0} | wrong)


def test_missing_key_and_damaged_mask_are_named():
    write({"sbd/val.txt": "a", "sbd/img/a.jpg": RGB, "sbd/cls/a.mat": "<html>"})
    with pytest.raises(NetError, match="has no mean"):
        tops_of("voc_layers", "SBDDSegDataLayer", 2, {"sbdd_dir": "sbd", "split": "val"})
    with pytest.raises(FormatError, match=r"net.prototxt:1.*a\.mat is damaged"):
        tops_of("voc_layers", "SBDDSegDataLayer", 2, {"sbdd_dir": "sbd", "split": "val", "mean": 0})
