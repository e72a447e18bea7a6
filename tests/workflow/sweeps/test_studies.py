import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from tests.workflow.workspaces import builds, edit, run_script, runs_of, score_by

OPTUNA = ("-m", "hydra/sweeper=optuna")
RATES = "solver.base_lr=interval(0.1,0.9)"


def optunas_result(project):
    newest = max(project.glob("scratch/runs/*/optimization_results.yaml"), key=lambda path: path.stat().st_mtime_ns)
    return yaml.safe_load(newest.read_text())


def rates_tried(output):
    return re.findall(r"#\d+ : solver.base_lr=(\S+)", output)


def test_the_manuals_search_finds_the_highest_mean_over_seeds_and_optunas_best_is_ours(project, capsys):
    manual = (Path(__file__).parents[3] / "docs/experiments.md").read_text().replace("\\\n", "")
    example = re.search("^python stages/train.py (-m hydra/sweeper=optuna.*)", manual, re.MULTILINE)[1]
    # The higher the first seed's score, the lower the mean.
    score_by(project, "0.5 + config.loss.dice * {1: 0.1, 2: -0.3}[config.seed]")
    run_script(project, "train", *shlex.split(re.sub(r"n_trials=\d+", "n_trials=3", example)))
    output, result = capsys.readouterr().out, optunas_result(project)

    parent, *jobs = runs_of(project)
    assert [job.data.params["seed"] for job in jobs] == ["1", "2"] * 3
    least = min(float(job.data.params["loss.dice"]) for job in jobs)
    assert result["best_params"]["loss.dice"] == least
    assert result["best_value"] == parent.data.metrics["best/val/mean_iu"] == pytest.approx(0.5 - 0.1 * least)
    adopted = {f"++overrides.{key}={value}" for key, value in result["best_params"].items()}
    assert set(shlex.split(output.splitlines()[-1])[4::2]) == adopted
    assert "without training it again" in output


def test_a_failed_trial_ends_neither_the_search_nor_the_command_unless_all_fail(project, capsys):
    edit(project / "stages/train.py", "(PROJECT / f'fail-{config.seed}').exists()", "config.solver.base_lr > 0.5")
    run_script(project, "train", *OPTUNA, RATES, "hydra.sweeper.n_trials=4")
    rates = [float(rate) for rate in rates_tried(capsys.readouterr().out)]
    assert len(rates) == 4 and max(rates[:-1]) > 0.5
    assert optunas_result(project)["best_value"] == max(rate for rate in rates if rate <= 0.5)
    assert runs_of(project)[0].info.status == "FINISHED"

    with pytest.raises(SystemExit, match="1 of 1 jobs failed"):
        run_script(project, "train", *OPTUNA, "solver.base_lr=interval(0.6,0.9)", "hydra.sweeper.n_trials=1")


def test_an_interrupted_search_goes_on_and_a_longer_one_trains_only_its_new_trials(project, capsys):
    stop = "(PROJECT / 'stop').exists() and (PROJECT / 'builds.log').read_text().count('train') == 3"
    edit(project / "stages/train.py", "(PROJECT / f'interrupt-{config.seed}').exists()", stop)
    search = [*OPTUNA, RATES, "hydra.sweeper.sampler.n_startup_trials=2"]  # So that the scores steer it.
    (project / "stop").touch()
    with pytest.raises(SystemExit, match="130"):
        run_script(project, "train", *search, "hydra.sweeper.n_trials=4")
    begun = rates_tried(capsys.readouterr().out)

    (project / "stop").unlink()
    builds(project)
    run_script(project, "train", *search, "hydra.sweeper.n_trials=4")
    assert rates_tried(capsys.readouterr().out)[:3] == begun
    assert builds(project).count("train") == 2
    assert [run.info.status for run in runs_of(project)] == ["FINISHED"] * 5

    run_script(project, "train", *search, "hydra.sweeper.n_trials=5")
    assert builds(project).count("train") == 1


def test_seeds_in_the_configs_search_space_are_averaged_too(project):
    edit(project / "conf/config.yaml", "  - override", "  - override hydra/sweeper: optuna\n  - override")
    with (project / "conf/config.yaml").open("a") as config:
        config.write("  sweeper: {n_trials: 1, params: {solver.base_lr: 'choice(0.2)', seed: 'range(1,3)'}}\n")
    run_script(project, "train", "-m")
    assert [run.info.run_name for run in runs_of(project)[1:]] == ["0: base_lr=0.2 seed=1", "0: base_lr=0.2 seed=2"]
    assert list(optunas_result(project)["best_params"]) == ["solver.base_lr"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-m", RATES], "add hydra/sweeper=optuna"),
        (["-m", "seed=1,2", "hydra.sweeper.n_trials=3"], "add hydra/sweeper=NAME"),
        ([*OPTUNA, RATES, "hydra.sweeper.n_trials=3,4"], "cannot be swept"),
        ([*OPTUNA, "model=glob(*)"], "List the presets"),
        ([*OPTUNA, "solver.max_iter=interval(10,20)"], "use range"),
        ([*OPTUNA, "seed=1,2"], "nothing to choose"),
        ([*OPTUNA, RATES, "seed=interval(1,9)"], "as in seed=1,2"),
        ([*OPTUNA, RATES, "dataset.shapes.val_images=1,2"], "how easy it makes the scored images"),
        ([*OPTUNA, RATES, "chain=true"], "known order"),
        ([*OPTUNA, RATES, "hydra.sweeper.direction=minimize"], "would not look for the best"),
        ([*OPTUNA, RATES, "hydra.sweeper.storage=sqlite:///study.db"], "a larger n_trials extends it"),
        ([*OPTUNA, RATES, "hydra.sweeper.n_trials=0"], "1 or more"),
        ([*OPTUNA, "solver.base_lr=interval(0.9,0.1)"], "lower end first"),
        ([*OPTUNA, "solver.base_lr=tag(log,interval(0,0.1))"], "above 0"),
    ],
)
def test_a_search_that_would_mislead_is_refused_before_it_begins(root, arguments, message):
    with pytest.raises(SystemExit, match=message):
        run_script(root, "train", *arguments)
    assert not (root / "mlflow.db").exists()


def test_whole_numbers_can_be_searched_on_a_log_scale(project):
    run_script(project, "train", *OPTUNA, "hydra.sweeper.n_trials=2", "solver.max_iter=tag(log,int(interval(10,9999)))")
    assert builds(project).count("train") == 2


def test_a_missing_extra_is_named(root, monkeypatch):
    monkeypatch.setitem(sys.modules, "hydra_plugins.hydra_optuna_sweeper", None)
    with pytest.raises(SystemExit, match="extra `optuna`"):
        run_script(root, "train", *OPTUNA, RATES)
