"""A user's way through one workspace: init, DVC, a sweep and the MLflow UI, with the real stages."""

import io
import json
import os
import shutil
from base64 import b64decode, b64encode

import pytest
import requests
from PIL import Image

from recaffe.cli.main import main as recaffe
from tests.pipeline.serving import environment_of, listening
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


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def ui(root, browser):
    """The address of `make ui`'s server."""
    with listening(["mlflow", "ui", "--workers", "1"], root, environment()) as address:
        yield address


@pytest.fixture
def page(browser, ui):
    with browser.new_page(viewport={"width": 1600, "height": 950}) as page:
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


def test_a_run_has_its_tables_and_a_model_without_snapshots_or_pickles(root):
    folder = root / "mlruns" / runs_of(root)[0].info.run_id / "artifacts"
    assert (folder / "val_images.csv").read_bytes() == (root / "artifacts/score/val_images.csv").read_bytes()
    for name in "model.caffemodel", "deploy.prototxt", "model.json", "masks.json":
        assert (folder / "model" / name).read_bytes() == (root / "artifacts/train" / name).read_bytes()
    others = {path.suffix for path in (folder / "model").rglob("*.*") if path.name != "model.caffemodel"}
    assert others == {".json", ".prototxt", ".txt", ".whl", ".yaml"}


def test_dvcs_page_shows_the_curves_without_the_internet(root, browser, tmp_path):
    shell(root, "dvc", "plots", "show", "--out", str(tmp_path))
    with browser.new_page(offline=True) as page:
        page.goto((tmp_path / "index.html").as_uri())
        assert page.locator("img[src*=curves]").evaluate("image => image.naturalWidth")
        page.screenshot(path=tmp_path / "plots.png")


def test_a_runs_page_begins_with_curves_and_has_a_table_of_the_classes(root, ui, page, tmp_path):
    run = runs_of(root)[0].info
    page.goto(f"{ui}/#/experiments/{run.experiment_id}/runs/{run.run_id}/model-metrics")
    page.locator(".js-plotly-plot .scatterlayer .point").first.wait_for()
    assert page.get_by_role("heading", level=4).first.inner_text() == "train_loss"
    page.screenshot(path=tmp_path / "metrics.png")

    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("per_class.csv").click()
    for name, figures in scores(root / "artifacts")["per_class"].items():
        page.get_by_role("row").filter(has_text=name).filter(has_text=str(round(figures["iu"], 4))).wait_for()
    page.screenshot(path=tmp_path / "classes.png")


def test_a_model_is_registered_from_a_sweeps_run_and_served_with_only_its_own_requirements(
    root, sweep, ui, page, tmp_path
):
    run, photo = sweep[1][-1], root.with_name("my data") / "photos" / "3.png"
    assert recaffe(["predict", f"{run.data.tags['outputs']}/train", str(photo), "--out", str(tmp_path)]) == 0
    shutil.rmtree(root / "scratch")

    page.goto(f"{ui}/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}/artifacts/model/requirements.txt")
    with page.expect_download() as download:
        page.locator("button[data-component-id*=artifactview]").click()
    requirements = download.value.path().read_text()
    page.get_by_role("button", name="Register model").click()
    page.get_by_role("dialog").get_by_role("combobox").click()
    page.get_by_text("Create New Model", exact=True).click()
    page.get_by_placeholder("Input a model name").fill("roofs")
    with page.expect_response("**/model-versions/create"):
        page.get_by_role("dialog").get_by_role("button", name="Register").click()
    page.screenshot(path=tmp_path / "registered.png")

    programs = environment_of(requirements, tmp_path / "fresh")
    assert not list(tmp_path.glob("fresh/lib/*/site-packages/*recaffe*"))
    variables = environment(PATH=f"{programs}:{os.defpath}", PYTHONPATH="", MLFLOW_TRACKING_URI=ui)
    serve = [programs / "mlflow", "models", "serve", "-m", "models:/roofs/1", "--env-manager", "local"]
    with listening(serve, tmp_path, variables) as address:

        def answer(image, form="dataframe_records"):
            return requests.post(f"{address}/invocations", json={form: [{"image": image}]})

        as_tiff = io.BytesIO()
        Image.open(photo).save(as_tiff, "TIFF", compression="tiff_lzw")
        for content, form in (photo.read_bytes(), "dataframe_records"), (as_tiff.getvalue(), "instances"):
            (prediction,) = answer(b64encode(content).decode(), form).json()["predictions"]
            assert b64decode(prediction["mask"]) == (tmp_path / "3.png").read_bytes()
        assert len(Image.open(tmp_path / "3.png").getcolors()) > 1
        for named in str(photo), b64encode(bytes(photo)).decode():
            assert answer(named).status_code == 400
