"""A user's way through one workspace: init, DVC, a sweep and the MLflow UI, with the real stages."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from urllib.request import urlopen

import psutil
import pytest

from tests.workflow.workspaces import (
    client_of,
    commit,
    edit,
    environment,
    own_workspace,
    run_script,
    runs_of,
    shell,
    stages_run,
)


def scores(folder):
    return json.loads((folder / "score" / "metrics.json").read_text())["val"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    user = tmp_path_factory.mktemp("user")
    root = own_workspace(user / "my project", user / "my data")
    edit(root / "params.yaml", "max_iter: 6", "max_iter: 7")
    assert stages_run(shell(root, "dvc", "repro")) == ["configure", "convert", "mean", "surgery", "train", "score"]
    commit(root)
    return root


@pytest.fixture(scope="module")
def sweep(root):
    """The parent run and its children."""
    run_script(root, "train", "-m", "solver.base_lr=0.0003,0.001", "seed=1,2")
    (parent,) = [run for run in runs_of(root) if run.info.run_name.startswith("sweep")]
    return parent, [run for run in runs_of(root) if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id]


def test_one_run_has_the_curves_to_the_last_iteration_and_the_final_scores(root):
    run = runs_of(root)[0]
    assert run.info.status == "FINISHED"
    assert run.data.metrics["final/val/mean_iu"] == scores(root / "artifacts")["mean_iu"]
    for key in "train/loss", "train/smoothed_loss", "train/lr", "train/images_per_s", "val/mean_iu":
        assert max(point.step for point in client_of(root).get_metric_history(run.info.run_id, key)) == 7


def test_a_sweep_gives_a_scored_run_per_job_and_leaves_dvc_up_to_date(root, sweep):
    _, children = sweep
    assert len({run.info.run_name for run in children}) == 4
    assert len({run.data.metrics["final/val/loss"] for run in children}) == 4
    assert list(root.glob("scratch/convert-*")) == [], "the tracked conversion serves every job"
    assert stages_run(shell(root, "dvc", "repro")) == ["configure"]
    assert shell(root, "git", "status", "--porcelain") == ""


def test_an_experiment_in_a_copy_trains_and_scores_only_and_dvc_shows_its_values(root):
    output = shell(root, "dvc", "exp", "run", "--temp", "--name", "fast", "-S", "++overrides.solver.base_lr=0.02")
    assert stages_run(output) == ["configure", "train", "score"]
    (run,) = [run for run in runs_of(root) if run.info.run_name == "base_lr=0.02 tiny own fast"]
    assert client_of(root).list_artifacts(run.info.run_id, "pictures"), "its pictures outlive the copy"

    _, head = json.loads(shell(root, "dvc", "exp", "show", "--json"))
    shown = head["experiments"][0]["revs"][0]["data"]
    loss = run.data.metrics["final/val/loss"]
    assert shown["params"]["resolved.yaml"]["data"]["solver"]["base_lr"] == 0.02
    assert shown["metrics"]["artifacts/score/metrics.json"]["data"]["val"]["loss"] == loss
    change = json.loads(shell(root, "dvc", "metrics", "diff", "--json", "HEAD", "fast"))
    assert change["artifacts/score/metrics.json"]["val.loss"]["new"] == loss != scores(root / "artifacts")["loss"]


def test_dvc_plots_the_curves_and_the_scores(root):
    plots = json.loads(shell(root, "dvc", "plots", "show", "--json"))
    assert "errors" not in plots
    points = {name: plot[0]["content"]["data"]["values"] for name, plot in plots["data"].items() if "png" not in name}
    assert [int(point["iteration"]) for point in points["Loss"]] == [2, 4, 6, 7]
    per_class = {name: each["iu"] for name, each in scores(root / "artifacts")["per_class"].items()}
    assert {point["class"]: point["iu"] for point in points["IU per class"]} == per_class


def test_a_clone_needs_no_images_until_it_must_convert_and_may_keep_them_anywhere(root, tmp_path):
    shell(root, "dvc", "remote", "add", "--local", "--default", "store", str(tmp_path / "remote"))
    shell(root, "dvc", "push")
    clone = tmp_path / "clone"
    shell(tmp_path, "git", "clone", str(root), str(clone))
    assert str(root.parent) not in shell(clone, "git", "log", "--patch")
    shutil.copy(root / ".dvc" / "config.local", clone / ".dvc")
    shell(clone, "dvc", "pull")
    assert stages_run(shell(clone, "dvc", "repro")) == ["configure"]
    with pytest.raises(SystemExit, match=r"change to dataset\.val_fraction.*`data/own: /its/place`"):
        run_script(clone, "train", "dataset.val_fraction=0.9")

    data = shutil.copytree(root.with_name("my data"), tmp_path / "elsewhere")
    (clone / "local.yaml").write_text(f"data/own: {data}")
    assert stages_run(shell(clone, "dvc", "repro")) == ["configure"]
    assert shell(clone, "git", "status", "--porcelain") == ""

    shutil.copy(data / "photos" / "0.png", data / "photos" / "1.png")
    assert stages_run(shell(clone, "dvc", "repro", "convert")) == ["configure", "convert"]


@pytest.fixture
def ui(root):
    """The address of `make ui`'s server."""
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium on the PATH")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    quiet = environment(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    server = psutil.Popen(
        ["mlflow", "ui", "--workers", "1", "--port", port], cwd=root, env=quiet, stdout=subprocess.DEVNULL
    )
    try:
        while server.poll() is None:
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in *server.children(recursive=True), server:
                process.kill()
        server.wait()


@pytest.fixture
def page(ui):
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 1600, "height": 950})
        page.set_default_timeout(90_000)
        page.goto(ui)
        yield page


def test_the_ui_shows_a_sweeps_runs_a_curve_and_a_prediction(sweep, page, tmp_path):
    """The screenshots are left in pytest's temporary folder."""
    parent, children = sweep
    page.get_by_text("Model training").click()
    page.get_by_role("link", name="my project").click()
    page.get_by_role("row").filter(has_text=parent.info.run_name).locator(".ag-cell button").first.click()
    for child in children:
        page.get_by_role("link", name=child.info.run_name).wait_for()
    page.screenshot(path=tmp_path / "runs.png")

    page.get_by_role("link", name="3: base_lr=0.001 seed=2").click()
    page.get_by_role("tab", name="Model metrics").click()
    page.get_by_role("searchbox").first.fill("smoothed_loss")
    page.wait_for_function("document.querySelectorAll('.js-plotly-plot').length == 1")
    page.wait_for_function("document.querySelectorAll('.js-plotly-plot .scatterlayer .point').length == 4")
    page.screenshot(path=tmp_path / "curve.png")

    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("pictures", exact=True).click()
    page.get_by_text("val_prediction_000007.png").click()
    page.wait_for_function("[...document.images].some(image => image.src.startsWith('blob:') && image.naturalWidth)")
    page.screenshot(path=tmp_path / "prediction.png")
