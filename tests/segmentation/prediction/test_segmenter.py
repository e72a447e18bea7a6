import copy
import io
import os
import shutil
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import recaffe
from recaffe.cli.main import main
from recaffe.data.dataset import Dataset
from recaffe.errors import ConfigError
from recaffe.net import delegation, hardware
from recaffe.net.network import outline
from recaffe.segmentation.config import PredictionConfig
from recaffe.segmentation.model_folder import ModelCard
from recaffe.segmentation.models import architectures
from recaffe.segmentation.prediction.windows import spans


@pytest.fixture
def image(dataset):
    return Dataset(dataset).splits["val"][0][0][:95, :90]


@pytest.fixture
def photos(image, tmp_path):
    (tmp_path / "my photos/day 2").mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "my photos/a.png"), image)
    cv2.imwrite(str(tmp_path / "my photos/day 2/a.v2.JPG"), image[:40, :, 0])
    return tmp_path / "my photos"


def load(model, **settings):
    return recaffe.Segmenter.load(model, PredictionConfig(**settings), "cpu")


def predict(model, *arguments):
    return main(["predict", str(model), *map(str, arguments)])


@pytest.mark.parametrize("window", [128, 200, 640, 1792])
def test_windows_keep_each_pixel_once_with_context_around_it(window):
    for length in range(1, 5000, 37):
        seen, kept = zip(*spans(length, window, 32), strict=True)
        assert [index for part in kept for index in range(part.start, part.stop)] == list(range(length))
        assert all(part.stop - part.start <= window and part.start % 32 == 0 for part in seen)
        assert all(
            a.start <= max(b.start - 32, 0) and a.stop >= min(b.stop + 32, length)
            for a, b in zip(seen, kept, strict=True)
        )


def test_an_fcn_sees_an_image_of_pascal_vocs_size_whole(model):
    assert recaffe.Segmenter(outline(architectures.fcn(21, 8)), ModelCard.read(model)).window >= 500


def test_windows_agree_with_a_single_pass(model, image):
    large = np.tile(image, (7, 6, 1))
    single = load(model).predict(large)
    assert len(np.unique(single)) > 1
    assert (load(model, window=384).predict(large) == single).mean() > 0.999


def test_flip_averaging_treats_an_image_and_its_mirror_alike(model, image):
    plain, averaged = load(model), load(model, flip=True, scales=[0.8, 1.2])
    assert (averaged.predict(image[:, ::-1])[:, ::-1] == averaged.predict(image)).mean() > 0.999
    assert (plain.predict(image[:, ::-1])[:, ::-1] == plain.predict(image)).mean() < 0.999


def test_the_command_mirrors_the_folders_with_palette_pngs(model, photos, image, tmp_path):
    assert predict(model, photos, "--out", tmp_path / "out", "--overlays") == 0
    written = sorted(path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.*"))
    shown = [name for name in written if not name.startswith(".recaffe")]
    assert shown == ["a.overlay.jpg", "a.png", "day 2/a.v2.overlay.jpg", "day 2/a.v2.png", "predictions.csv"]
    with Image.open(tmp_path / "out/a.png") as picture:
        assert picture.mode == "P"
        np.testing.assert_equal(np.asarray(picture), load(model).predict(image))


def test_an_earlier_overlay_does_not_outlive_its_prediction_but_a_users_file_does(model, photos, tmp_path):
    assert predict(model, photos, "--out", tmp_path / "out", "--overlays") == 0
    Image.new("RGB", (4, 4)).save(tmp_path / "out/day 2/a.v2.overlay.jpg")
    assert predict(model, photos, "--out", tmp_path / "out") == 0
    assert [path.name for path in (tmp_path / "out").rglob("*.jpg")] == ["a.v2.overlay.jpg"]


def test_an_input_is_never_overwritten(model, photos, capsys):
    before = (photos / "a.png").read_bytes()
    assert predict(model, photos, "--out", photos) == 1
    assert "would be overwritten" in capsys.readouterr().err
    shutil.copy(photos / "a.png", photos / "day 2/a.png")
    assert predict(model, photos, "--out", photos / "day 2") == 1
    assert (photos / "a.png").read_bytes() == (photos / "day 2/a.png").read_bytes() == before


def test_a_users_mask_in_the_output_folder_is_never_overwritten(model, photos, tmp_path, capsys):
    (tmp_path / "masks").mkdir()
    Image.new("P", (4, 4)).save(tmp_path / "masks/a.png")
    assert predict(model, photos, "--out", tmp_path / "masks") == 1
    assert "would be overwritten" in capsys.readouterr().err
    assert cv2.imread(tmp_path / "masks/a.png").shape == (4, 4, 3)


def test_one_model_serves_several_threads(model, image):
    segmenter, images = load(model), [image[:side, :side] for side in range(20, 90)]
    with torch.inference_mode():
        expected = list(map(load(model).predict, images))
    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_equal(list(threads.map(segmenter.predict, images)), expected)


def test_threads_of_several_sizes_start_on_a_cold_net_and_never_meet_in_it(model, image, monkeypatch):
    sizes = [(20, 90), (95, 31), (64, 64), (200, 150), (33, 47), (130, 260)] * 3
    images = [np.tile(image, (3, 3, 1))[:height, :width] for height, width in sizes]
    expected = list(map(load(model, window=128).probabilities, images))
    first = load(model, window=128)
    segmenters, start = [first, recaffe.Segmenter(first.net, first.card, first.config)], threading.Barrier(6)
    compute, inside, crowds = first.net.compute, [], []

    def watched(*given):
        inside.append(None)
        time.sleep(0.001)
        crowds.append(len(inside))
        scores = compute(*given)
        inside.pop()
        return scores

    def work(number):
        start.wait(60)
        with [torch.inference_mode, torch.enable_grad, torch.no_grad][number % 3]():
            return segmenters[number % 2].probabilities(images[number])

    monkeypatch.setattr(first.net, "compute", watched)
    with ThreadPoolExecutor(6) as threads:
        np.testing.assert_equal(list(threads.map(work, range(len(images)))), expected)
    assert max(crowds) == 1


def test_a_model_loads_and_predicts_off_the_main_thread_without_a_terminal(model, photos, image, monkeypatch):
    for name in "stdin", "stdout", "stderr":  # As in a notebook, they have no file descriptor.
        monkeypatch.setattr(sys, name, io.StringIO())
    with ThreadPoolExecutor(1) as thread:
        labels = thread.submit(lambda: copy.deepcopy(load(model)).predict(photos / "a.png")).result()
    np.testing.assert_equal(labels, load(model).predict(image))
    assert sys.stdout.getvalue() == sys.stderr.getvalue() == ""


def test_a_model_says_what_it_is(model, band_model):
    assert repr(load(model, window=256, flip=True, scales=[1, 1.5])) == (
        "<Segmenter of photographs into 5 classes (background, disc, ring, triangle, cross), "
        "on cpu, window 256, flip, scales [1, 1.5]>"
    )
    assert "of bands 1 (0 to 4000)" in repr(load(band_model))


def test_earlier_predictions_inside_the_input_folder_are_not_inputs(model, photos):
    for _ in range(2):
        assert predict(model, photos, "--out", photos / "out", "--overlays", "--probabilities", "--polygons") == 0
    assert not (photos / "out/out").exists()


def test_two_images_for_one_output_are_refused(model, photos, tmp_path, capsys):
    shutil.copy(photos / "a.png", photos / "a.tif")
    assert predict(model, photos, "--out", tmp_path / "out") == 1
    assert "would both go to" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_damaged_image_is_named_and_the_others_are_done(model, photos, tmp_path, capsys):
    (photos / "b.jpg").write_bytes((photos / "day 2/a.v2.JPG").read_bytes()[:800])
    (photos / "c.jpg").symlink_to("gone.jpg")
    assert predict(model, photos, "--out", tmp_path / "out") == 1
    assert "b.jpg" in capsys.readouterr().err
    assert len(list((tmp_path / "out").rglob("*.png"))) == 2


@pytest.mark.parametrize("file", ["model.json", "deploy.prototxt", "model.caffemodel"])
@pytest.mark.parametrize("damage", ["missing", "empty", "half", "html"])
def test_a_damaged_model_folder_is_refused(file, damage, model, photos, tmp_path, capsys):
    path = shutil.copytree(model, tmp_path / "model") / file
    whole = path.read_bytes()
    path.unlink()
    if damage != "missing":
        path.write_bytes({"empty": b"", "half": whole[: len(whole) // 2], "html": b"<html>Not found</html>"}[damage])
    assert predict(tmp_path / "model", photos, "--out", tmp_path / "out") == 1
    assert file in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "layer",
    [
        'type: "Python" python_param { module: "this" }',
        'type: "HDF5Output" bottom: "data" hdf5_output_param { file_name: "a" }',
    ],
)
def test_a_model_folder_runs_no_code_and_writes_no_file(layer, model, photos, tmp_path, capsys):
    deploy = shutil.copytree(model, tmp_path / "model") / "deploy.prototxt"
    deploy.write_text(deploy.read_text() + f'layer {{ bottom: "score" {layer} }}')
    assert predict(tmp_path / "model", photos, "--out", tmp_path / "out") == 1
    assert "runs code, touches files" in capsys.readouterr().err


def test_an_exported_model_takes_raw_pixels_of_any_size(model, image, tmp_path):
    assert main(["export", str(model), "--out", str(tmp_path / "model.onnx")]) == 0
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    [found] = session.run(["score"], {"data": image.transpose(2, 0, 1)[None].astype(np.float32)})
    [(_, expected)] = load(model).scores(image)
    assert np.linalg.norm(found[0] - expected.numpy()) < 1e-4 * expected.norm()
    assert os.listdir(tmp_path) == ["model.onnx"]
    assert b"recaffe/layers" not in (tmp_path / "model.onnx").read_bytes()


@pytest.mark.parametrize("precision", ["float32", "fast"])
def test_a_model_gives_the_same_probabilities_before_and_after_openvino_takes_it(model, image, precision, monkeypatch):
    if precision == "fast" and torch.backends.cpu.get_cpu_capability() != "AVX512":
        pytest.skip("OpenVINO imitates bfloat16 only with AVX-512")
    expected, programs, compile_ = load(model).probabilities(image), [], delegation.Delegated._checked_program
    monkeypatch.setattr(hardware, "cpu_has_bfloat16", lambda: True)
    monkeypatch.setattr(delegation, "passes_before_handover", lambda *_: 1)
    monkeypatch.setattr(
        delegation.Delegated, "_checked_program", lambda *given: programs.append(compile_(*given)) or programs[0]
    )
    segmenter = recaffe.Segmenter.load(model, device="cpu", precision=precision)
    errors = [np.abs(segmenter.probabilities(image) - expected).mean() for _ in range(3)]
    assert len(programs) == 1 and programs[0]
    assert all(1e-6 < error < 0.01 if precision == "fast" else error < 1e-6 for error in errors)


def test_fast_is_float32_where_the_hardware_has_no_bfloat16(model, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "cpu_has_bfloat16", lambda: False)
    for precision in "float32", "fast":
        flags = "--precision", precision, "--device", "cpu", "--probabilities"
        assert predict(model, photos / "a.png", "--out", tmp_path / precision, *flags) == 0
    assert len({file.read_bytes() for file in tmp_path.glob("*/a.probabilities.tif")}) == 1
    with pytest.raises(ConfigError, match="Choose float32 or fast"):
        recaffe.Segmenter.load(model, precision="half")
