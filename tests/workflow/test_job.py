import pytest
import yaml

from recaffe.errors import DataError
from recaffe.formats.files import read_json
from recaffe.workflow.job import Job
from tests.workflow.workspaces import builds, job_of, run_script, run_tracked, shell


@pytest.fixture
def tracked(root):
    run_script(root, "configure")
    for stage in "convert", "mean", "surgery":
        run_script(root, stage, "tracked=true")
    builds(root)
    return root


def test_a_job_uses_the_tracked_outputs_that_match_it(tracked):
    assert job_of(tracked, "solver.base_lr=0.5").input("surgery") == tracked / "artifacts" / "surgery"
    assert builds(tracked) == []


def test_what_does_not_match_is_built_once(tracked):
    first, second = (job_of(tracked, "model=resnet18").input("surgery") for _ in range(2))
    assert first == second and first.parent == tracked / "scratch"
    assert read_json(first / "net.json")["name"] == "resnet18"
    assert builds(tracked) == ["surgery"]


def test_an_output_that_was_changed_by_hand_is_not_used(tracked):
    (tracked / "artifacts/convert/dataset.json").write_text("{}")
    assert job_of(tracked).input("convert").parent == tracked / "scratch"


def test_an_input_that_is_rebuilt_with_the_same_content_keeps_what_follows(tracked):
    assert job_of(tracked, "dataset.name=renamed").input("surgery") == tracked / "artifacts" / "surgery"
    assert builds(tracked) == ["convert"]


def test_changed_inputs_resume_from_another_folder_but_the_worker_count_does_not(tracked):
    folder = job_of(tracked).work()
    assert job_of(tracked, "workers=7").work() == folder
    for change in "seed=5", "solver.max_iter=3", "dataset.shapes.train_images=9", "processes=2":
        assert job_of(tracked, change).work() != folder


@pytest.mark.parametrize(
    ("edited", "stage"),
    [("start.caffemodel", "surgery"), ("model.json", "surgery"), ("net.prototxt", "surgery")],
)
def test_the_users_model_files_are_fingerprinted(root, edited, stage):
    for name in "start.caffemodel", "model.json", "net.prototxt":
        (root / name).write_text("before")
    overrides = "model=custom", "model.weights=start.caffemodel", "model.prototxt=net.prototxt"
    before = job_of(root, *overrides).digests_of(stage)
    (root / edited).write_text("after")
    assert job_of(root, *overrides).digests_of(stage) != before


def test_files_that_change_while_a_stage_runs_leave_no_output(root, monkeypatch):
    weights = root / "start.caffemodel"
    weights.write_text("old")
    job = job_of(root, "model.weights=start.caffemodel")
    job.fingerprint("surgery")
    monkeypatch.setattr(Job, "build", lambda *_: weights.write_text("new"))
    with pytest.raises(DataError, match="changed while it ran"):
        job.run("surgery")
    assert not job.folder.exists()


def test_a_tracked_stage_refuses_values_that_resolved_yaml_does_not_have(tracked):
    (tracked / "params.yaml").write_text("overrides: {solver: {base_lr: 0.5}}")
    with pytest.raises(SystemExit, match=r"resolved\.yaml is out of date for train: solver changed"):
        run_script(tracked, "train", "tracked=true")


def test_weights_that_the_run_would_replace_are_refused(tracked):
    (tracked / "params.yaml").write_text("overrides: {model: {weights: artifacts/surgery/net.json}}")
    with pytest.raises(SystemExit, match="Copy its folder elsewhere"):
        run_script(tracked, "configure")


def test_a_failed_stage_leaves_nothing_and_a_rerun_clears_what_a_kill_left(project):
    (project / "fail-1").touch()
    with pytest.raises(SystemExit, match="recaffe: error: The loss is not finite"):
        run_tracked(project)
    assert list(project.glob("artifacts/*train*")) == []

    (project / "fail-1").unlink()
    (project / "artifacts" / ".train.partial-123").mkdir()
    run_script(project, "train", "tracked=true")
    assert sorted(path.name for path in project.glob("artifacts/*train*")) == ["train", "train.stamp"]


def test_snapshots_are_kept_until_dvc_has_recorded_the_model(project):
    run_tracked(project)
    assert job_of(project).work().is_dir()
    shell(project, "dvc", "commit", "--force", "train")
    run_script(project, "configure")
    assert not job_of(project).work().exists()


def test_class_names_stay_text_in_resolved_yaml(root):
    names = ["no", "1e3", "a: b", "<b>café</b>", "a/b, 'c'"]
    classes = [{"name": name, "values": [index]} for index, name in enumerate(names)]
    (root / "params.yaml").write_text(
        yaml.safe_dump({"overrides": {"dataset": {"classes": classes}}}, default_style='"')
    )
    run_script(root, "configure")
    run_script(root, "convert", "tracked=true")
    resolved = yaml.safe_load((root / "resolved.yaml").read_text())
    assert [each["name"] for each in resolved["dataset"]["classes"]] == names
