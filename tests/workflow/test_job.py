import pytest
import yaml

from recaffe.errors import ConfigError, DataError
from recaffe.formats.files import read_json
from recaffe.workflow.identity import Identity
from recaffe.workflow.scripts import Scripts
from tests.workflow.workspaces import builds, edit, job_of, run_script, run_tracked, write_pairs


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
    assert read_json(first / "model.caffemodel")["name"] == "resnet18"
    assert builds(tracked) == ["surgery"]


def test_an_output_that_was_changed_by_hand_is_not_used(tracked):
    (tracked / "artifacts/convert/dataset.json").write_text("{}")
    assert job_of(tracked).input("convert").parent == tracked / "scratch"


def test_an_input_that_is_rebuilt_with_the_same_content_keeps_what_follows(tracked):
    edit(tracked / "stages/convert.py", "    steps.convert", "    print('Converting')\n    steps.convert")
    assert job_of(tracked).input("surgery") == tracked / "artifacts" / "surgery"
    assert builds(tracked) == ["convert"]


NET = 'layer { name: "data" type: "Data" top: "data" transform_param { mean_file: "means/m.binaryproto" } }'


@pytest.mark.parametrize("edited", ["start.caffemodel", "model.json", "net.prototxt", "means/m.binaryproto"])
def test_the_users_model_files_are_fingerprinted(root, edited):
    (root / "means").mkdir()
    for name in "start.caffemodel", "model.json", "net.prototxt", "means/m.binaryproto":
        (root / name).write_text(NET)
    overrides = "model=custom", "model.weights=start.caffemodel", "model.prototxt=net.prototxt"
    before = job_of(root, *overrides).digests_of("surgery")
    (root / edited).write_text(NET.replace('"data"', '"image"'))
    assert job_of(root, *overrides).digests_of("surgery") != before


def test_weights_count_by_content_and_not_by_place(root):
    (root / "other").mkdir()
    paths = "a.caffemodel", "other/b.caffemodel"
    for path in paths:
        (root / path).write_text("the same")
    assert len({job_of(root, f"model.weights={path}").fingerprint("surgery") for path in paths}) == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [("config.solver", r"reads config\.solver.*may read: model, seed"), ("stage.input('train')", 'output of "train"')],
)
def test_a_script_cannot_read_what_its_fingerprint_lacks(root, line, message):
    edit(root / "stages/surgery.py", "    weights = ", f"    {line}\n    weights = ")
    with pytest.raises(SystemExit, match=message):
        run_script(root, "surgery")


def test_files_that_change_while_a_stage_runs_leave_no_output(root, monkeypatch):
    weights = root / "start.caffemodel"
    weights.write_text("old")
    job = job_of(root, "model.weights=start.caffemodel")
    job.fingerprint("surgery")
    monkeypatch.setattr(Scripts, "build", lambda *_: weights.write_text("new"))
    with pytest.raises(DataError, match="changed while it ran"):
        job.run("surgery")
    assert not job.folder.exists()


def test_a_tracked_stage_refuses_values_that_resolved_yaml_does_not_have(tracked):
    (tracked / "params.yaml").write_text("overrides: {solver: {base_lr: 0.5}}")
    with pytest.raises(SystemExit, match=r"resolved\.yaml is out of date for train: solver\.base_lr changed"):
        run_script(tracked, "train", "tracked=true")


@pytest.mark.parametrize("folder", ["artifacts/surgery", "scratch/runs/0/train"])
def test_a_tracked_run_depends_on_nothing_that_gets_replaced_or_deleted(tracked, folder):
    (tracked / "params.yaml").write_text(f"overrides: {{model: {{weights: {folder}/model.caffemodel}}}}")
    with pytest.raises(SystemExit, match="Copy its folder into data/"):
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


def test_class_names_stay_text_in_resolved_yaml(root):
    names = ["no", "1e3", "a: b", "<b>café</b>", "a/b, 'c'"]
    classes = [{"name": name, "values": [index]} for index, name in enumerate(names)]
    write_pairs(root / "data", 2)
    dataset = {"layout": "own", "root": "data", "images": "photos", "masks": ["masks"], "classes": classes}
    (root / "conf/dataset/shapes.yaml").write_text(yaml.safe_dump(dataset, default_style='"'))
    run_script(root, "configure")
    with pytest.raises(SystemExit, match="no class has the value 255"):  # And so has found resolved.yaml up to date.
        run_script(root, "convert", "tracked=true")
    resolved = yaml.safe_load((root / "resolved.yaml").read_text())
    assert [each["name"] for each in resolved["dataset"]["classes"]] == names


def test_a_users_function_counts_by_what_it_and_its_imports_do(root):
    def identity():
        return Identity.of(job_of(root, "loss.function=stages/mine.py:loss")).digest

    (root / "stages/mine.py").write_text("from power import POWER\ndef loss(x, *_): return x ** POWER\n")
    (root / "stages/power.py").write_text("POWER = 2\n")
    first = identity()
    edit(root / "stages/mine.py", "def", "# A comment.\ndef")
    assert identity() == first
    edit(root / "stages/power.py", "2", "3")
    assert identity() != first


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("loss.function=stages/absent.py:f", "no file in the workspace"),
        ("augment.function=mine", "a file and a function"),
        ("fold=1", "Set folds too"),
        ("folds=1", "2 or more"),
        ("solver.patience=5", "too few come"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_before_any_stage(root, setting, message):
    with pytest.raises(ConfigError, match=message):
        job_of(root, setting).digests_of("train")


def test_asking_for_a_score_never_trains(root):
    run_tracked(root)
    builds(root)
    run_script(root, "score", "prediction.flip=true")
    with pytest.raises(SystemExit, match=r"nearest differs in dataset\.shapes.*recaffe score"):
        run_script(root, "score", "dataset.shapes.seed=5")
    with pytest.raises(SystemExit, match="2 of 2 jobs failed"):
        run_script(root, "score", "-m", "seed=2,3")
    assert "train" not in builds(root)
