import shutil
from contextlib import nullcontext

import numpy as np
import pytest
from PIL import Image

from recaffe.cli.main import main
from recaffe.segmentation.models import pretrained
from recaffe.segmentation.training import timing
from recaffe.workflow.workspace.creation import new_files
from tests.workflow.workspaces import job_of, known_times, shell, write_pairs


def init(folder, data=None, *options):
    given = ["--images", str(data / "photos"), "--masks", str(data / "masks")] if data else []
    return main(["init", str(folder), *given, *options])


def test_a_workspace_is_a_repository_with_its_files_committed(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "a user who has not set Git up"))
    root = tmp_path / "new" / "my project"
    assert init(root) == 0
    assert sorted(shell(root, "git", "ls-tree", "-r", "--name-only", "HEAD").split()) == sorted(new_files())


def test_nothing_is_overwritten_or_written_beside_a_file_in_the_way(tmp_path, capsys):
    (tmp_path / "params.yaml").write_text("mine")
    assert init(tmp_path) == 1
    assert "already has params.yaml" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("params.yaml", "mine")]


def test_a_failure_halfway_leaves_only_what_was_there(tmp_path, capsys):
    (tmp_path / "stages").write_text("a file where a folder must go")
    assert init(tmp_path) == 1
    assert "Cannot write" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["stages"]


def test_an_existing_repository_gets_no_commit(tmp_path):
    shell(tmp_path, "git", "init")
    assert init(tmp_path) == 0
    assert shell(tmp_path, "git", "rev-list", "--all") == ""


@pytest.fixture(autouse=True)
def untimed(request):
    with nullcontext() if "timed" in request.node.name else known_times():
        yield


def test_data_gets_a_pretrained_model_a_scale_and_a_schedule(tmp_path, capsys):
    write_pairs(tmp_path, 3)
    assert init(tmp_path / "project", tmp_path) == 0
    job = job_of(tmp_path / "project")
    assert (job.config.model.name, job.config.model.downscale, job.config.solver.max_iter) == ("dinov2", 1, 1120)
    assert "not in stock Caffe" in capsys.readouterr().out
    assert len(job.config.dataset.classes) == 2 and "data" in job.digests_of("convert")


@pytest.mark.parametrize(
    ("model", "name", "crop", "said"),
    [("tiny", "tiny", 64, "Stock Caffe loads it"), ("hf://timm/test_vit.r160_in1k", "timm", None, "80×80")],
)
def test_the_chosen_model_is_timed_without_a_download(model, name, crop, said, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(pretrained, "_download", None)
    monkeypatch.setattr(timing, "ENOUGH_SECONDS", 0.1)
    write_pairs(tmp_path, 3)
    assert init(tmp_path / "project", tmp_path, "--model", model, "--minutes", "60") == 0
    config = job_of(tmp_path / "project").config
    assert (config.model.name, config.augment.crop_size) == (name, crop) and said in capsys.readouterr().out
    assert 0.7 < config.solver.max_iter * config.solver.step_seconds / 3600 < 1.06  # Both have two digits.


def test_large_objects_in_large_images_are_seen_smaller(tmp_path):
    for index in range(3):
        mask = np.zeros((700, 900), np.uint8)
        mask[50 * index : 500, 100:600] = 255
        for kind, pixels in ("photos", mask // 2 + 9 * index), ("masks", mask):
            (tmp_path / kind).mkdir(exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / kind / f"{index}.png")
    assert init(tmp_path / "project", tmp_path) == 0
    assert job_of(tmp_path / "project").config.model.downscale == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model", "dino"], 'Did you mean "dinov2"'),
        (["--minutes", "0"], "above 0"),
        (["--minutes", "nan"], "above 0"),
    ],
)
def test_a_wrong_choice_is_refused_before_the_data_is_read(flags, message, tmp_path, capsys):
    assert init(tmp_path / "project", tmp_path, *flags) == 1
    assert message in capsys.readouterr().err


def test_class_names_are_not_interpolated(tmp_path):
    names = ["${oc.env:HOME}", "a\\${seed} ${"]
    write_pairs(tmp_path, 3)
    (tmp_path / "names.txt").write_text("\n".join(names))
    assert init(tmp_path / "project", tmp_path, "--class-names", str(tmp_path / "names.txt")) == 0
    assert [each.name for each in job_of(tmp_path / "project").config.dataset.classes] == names


def test_data_inside_the_workspace_moves_with_it(tmp_path):
    write_pairs(tmp_path / "before", 3)
    assert init(tmp_path / "before", tmp_path / "before") == 0
    digests = job_of(tmp_path / "before").digests_of("convert")
    assert job_of(shutil.move(tmp_path / "before", tmp_path / "after")).digests_of("convert") == digests


@pytest.mark.parametrize(
    ("folder", "missing", "message"), [("photos/project", None, "is inside"), ("project", "masks", "masks")]
)
def test_data_that_cannot_be_used_leaves_no_workspace(tmp_path, capsys, folder, missing, message):
    write_pairs(tmp_path, 3)
    if missing:
        shutil.rmtree(tmp_path / missing)
    assert init(tmp_path / folder, tmp_path) == 1
    assert message in capsys.readouterr().err and not (tmp_path / folder).exists()
