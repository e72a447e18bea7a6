from dataclasses import asdict
from pathlib import Path

import pytest
import yaml
from omegaconf import OmegaConf

from recaffe.errors import ConfigError
from recaffe.workflow.config import Config, compose, flattened, typed
from recaffe.workflow.pipeline import STAGES
from tests.workflow.workspaces import run_script

REPOSITORY = Path(__file__).parents[2]
NEEDED = {"timm": ["model.weights=hf://timm/resnet34.a1_in1k"], "custom": ["model.prototxt=net.prototxt"]}


def presets(group):
    return sorted(path.stem for path in (REPOSITORY / "conf" / group).glob("*.yaml"))


def config_of(root, *overrides):
    return typed(compose(root, overrides))


@pytest.mark.parametrize(
    "choice", [f"{group}={name}" for group in ("dataset", "model", "solver") for name in presets(group)]
)
def test_every_preset_composes(choice):
    group, name = choice.split("=")
    config = config_of(REPOSITORY, choice, *NEEDED.get(name, []))
    assert group == "solver" or getattr(config, group).name == name


@pytest.mark.parametrize(
    ("model", "solver"),
    [
        ("tiny", "scratch"),
        ("resnet18", "finetune"),
        ("custom", "finetune"),
        ("timm", "finetune-timm"),
        ("fcn8s-atonce", "finetune-vgg"),
    ],
)
def test_the_auto_solver_follows_the_model(model, solver):
    choices = [f"model={model}", *NEEDED.get(model, [])]
    assert config_of(REPOSITORY, *choices, "solver=auto") == config_of(REPOSITORY, *choices, f"solver={solver}")


@pytest.mark.parametrize(
    ("model", "rate"), [("fcn32s", 1e-10), ("fcn16s", 1e-12), ("fcn8s", 1e-14), ("fcn8s-atonce", 1e-10)]
)
def test_the_paper_solver_has_the_reference_recipe(model, rate):
    config = config_of(REPOSITORY, f"model={model}", "solver=paper")
    assert (config.solver.base_lr, config.solver.batch_size) == (rate, 1)
    assert (config.augment.crop_size, config.loss.normalize) == (0, False)


def test_params_beat_presets_and_the_command_line_beats_both(root):
    (root / "params.yaml").write_text("model: resnet18\noverrides: {solver: {base_lr: 2e-5, max_iter: 7}}")
    config = config_of(root, "solver.max_iter=9")
    assert (config.model.name, config.solver.base_lr, config.solver.max_iter) == ("resnet18", 2e-5, 9)


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbfmodel: resnet18\r\n\r\noverrides:\r\n  solver:\r\n    max_iter: 7\r\n",
        b"---\rmodel: 'resnet18'  # caf\xc3\xa9\roverrides: {solver: {max_iter: '7'}}",
        b"model: resnet18\noverrides:\n  solver.max_iter: 7\n",
        b"model: resnet18\noverrides:\n  solver: {max_iter: 7}\n  augment:\n    # crop_size: 128\n",
    ],
)
def test_params_as_people_save_them(root, saved):
    (root / "params.yaml").write_bytes(saved)
    config = config_of(root)
    assert (config.model.name, config.solver.max_iter) == ("resnet18", 7)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ("modle: tiny", 'params.yaml: There is no choice "modle". Did you mean "model"'),
        ("model: ResNet18", 'params.yaml: .*Did you mean "resnet18"'),
        ("solver: {base_lr: 0.1}", r"params.yaml: .*-S \+\+overrides.solver.base_lr=VALUE"),
        ("overrides: {solver: {base_rl: 1}}", 'params.yaml: .*Did you mean "solver.base_lr"'),
        ("overrides: {max_iter: 1}", 'params.yaml: .*Did you mean "solver.max_iter"'),
        ("overrides: {solver: {max_iter: many}}", "params.yaml: solver.max_iter: .*'many'"),
        ("overrides: {model: resnet18}", "params.yaml: .*model"),
        ("overrides: {tracked: true}", "params.yaml: .*command line"),
        ("overrides: {dataset: {shapes: {sed: 1}}}", "params.yaml: .*dataset.shapes.sed"),
        ("overrides: 3", "params.yaml: overrides is 3"),
        ("model: tiny\nmodel: resnet18", "params.yaml: .*duplicate key"),
        ("overrides:\n\tseed: 1", "params.yaml: .*line 2"),
        ("- tiny", "params.yaml: It holds no choices"),
        ("", "params.yaml: It holds no choices"),
        ("dataset:", 'params.yaml: dataset is ""'),
        ("overrides: {device: gpu}", 'device is "gpu"'),
        ("overrides: {precision: float16}", 'Did you mean "bfloat16"'),
        ("overrides: {processes: 0}", "processes is 0"),
        ("overrides: {solver: {max_iter: 0}}", "solver.max_iter is 0"),
    ],
)
def test_bad_params_are_refused_with_the_remedy(root, params, message):
    (root / "params.yaml").write_text(params)
    with pytest.raises(ConfigError, match=message):
        config_of(root)


@pytest.mark.parametrize(
    ("line", "message"),
    [("widht: 3", 'conf/model/tiny.yaml: .*Did you mean "model.width"'), ("mean: [1, 2", "tiny.yaml.*line")],
)
def test_a_mistake_in_a_preset_names_its_file(root, line, message):
    (root / "conf/model/tiny.yaml").write_text(line)
    with pytest.raises(ConfigError, match=message):
        config_of(root)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["solver.base_rl=0.1"], 'Did you mean "solver.base_lr"'),
        (["-m", "solver.base_rl=0.1,0.2"], 'Did you mean "solver.base_lr"'),
        (["++solver.base_rl=0.1"], 'Did you mean "solver.base_lr"'),
        (["-m", "model=tiny,resnet"], 'Did you mean "resnet'),
        (["seed=one"], "seed: .*'one'"),
        (["seed=1,2"], "--multirun"),
        (["seed"], "seed"),
        (["seed=12345678901234567890"], "seed is 12345678901234567890"),
        (["model.stride=16"], 'model.stride is set, but does nothing when model.architecture is "tiny"'),
        (["model.at_once=true"], "model.at_once is set"),
        (["model.prototxt=net.prototxt"], "model.prototxt is set"),
        (["model=fcn8s", "model.width=8"], "model.width is set"),
        (["model=fcn32s", "model.at_once=true"], "stride 32 has none"),
        (["solver.stepsize=100"], 'solver.stepsize is set, but does nothing when solver.lr_policy is "poly"'),
        (["solver=paper", "solver.momentum2=0.9"], "solver.momentum2 is set"),
        (["dataset.val_fraction=0.5"], "dataset.val_fraction is set"),
        (["dataset=camvid", "dataset.shapes.seed=3"], "dataset.shapes is set"),
        (["chain=true"], "does nothing outside a sweep"),
        (["-m", "tracked=true", "seed=1,2"], "leaves artifacts/ to DVC"),
    ],
)
def test_a_bad_command_line_is_refused_before_any_work(root, arguments, message):
    with pytest.raises(SystemExit, match=f"(?s)recaffe: error: .*{message}"):
        run_script(root, "train", *arguments)
    assert not (root / "builds.log").exists() and not (root / "mlflow.db").exists()


@pytest.mark.parametrize("name", STAGES)
def test_dvc_is_told_all_that_a_stage_reads(name):
    stage, declared = STAGES[name], yaml.safe_load((REPOSITORY / "dvc.yaml").read_text())["stages"][name]
    assert declared["params"] == [{"resolved.yaml": [*stage.keys, f"digests.{name}"]}]
    assert declared.get("deps", []) == [f"artifacts/{other}" for other in stage.inputs]
    assert declared["outs"] == [f"artifacts/{name}", f"artifacts/{name}.stamp"]


NUMBERS = [key for key, value in flattened(asdict(Config())).items() if type(value) in (int, float)]


@pytest.mark.parametrize("number", [10**20, float("inf"), float("nan")])
def test_no_number_is_too_large_for_a_clear_error(number):
    for key in NUMBERS:
        with pytest.raises(ConfigError, match=key.rpartition(".")[2]):
            typed(OmegaConf.from_dotlist([f"{key}={number}"]))


def test_a_single_value_where_a_list_belongs_is_shown_its_brackets():
    with pytest.raises(ConfigError, match=r"dataset\.bands: a list is needed.*\[2\]"):
        typed({"dataset": {"bands": 2}})
