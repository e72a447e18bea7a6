from recaffe.workflow.departures import departing_title
from tests.workflow.workspaces import commit, edit, job_of, run_script, runs_of


def test_a_single_run_is_named_by_its_overrides(project):
    run_script(project, "train", "loss.dice=0.5", "model=tiny", "workers=1")
    assert [run.info.run_name for run in runs_of(project)] == ["dice=0.5 tiny shapes"]


def test_a_tracked_run_is_named_by_the_edits_since_the_last_commit(root, monkeypatch):
    edit(root / "params.yaml", "overrides: {}", "overrides: {seed: 5, loss: {dice: 0.5}, solver: {max_iter: 9}}")
    commit(root)
    assert departing_title(job_of(root, "tracked=true"), ["tracked=true"]) == ""

    edit(root / "params.yaml", "seed: 5, loss: {dice: 0.5}", "loss: {dice: 0.25}")
    monkeypatch.setenv("DVC_EXP_NAME", "soft")
    assert departing_title(job_of(root, "tracked=true"), ["tracked=true"]) == "dice=0.25 seed=1 tiny shapes soft"
