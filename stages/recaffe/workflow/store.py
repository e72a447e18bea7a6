"""Opening and ending runs in MLflow's store, safely beside other processes and after a kill."""

import itertools
import os
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from recaffe.formats.files import output_file, write_text

SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # The tracker tries again by itself. MLflow's own attempts would delay the end of a run by minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
"""Environment variables that MLflow reads, unless the user has set them."""


def connect(project: Path) -> Any:
    """An MlflowClient. Hold a lock around this: two processes that create one database wreck it."""
    for variable, value in SETTINGS.items():
        os.environ.setdefault(variable, value)
    from mlflow import MlflowClient

    if os.environ.get("MLFLOW_TRACKING_URI"):
        return MlflowClient(os.environ["MLFLOW_TRACKING_URI"])
    database = project / "mlflow.db"
    if not database.exists():
        for leftover in project.glob(".mlflow.partial-*"):
            leftover.unlink()
        with output_file(database) as partial:  # A kill while its tables are being made would wreck it too.
            MlflowClient(f"sqlite:///{partial}").search_experiments()
    _follow_move(database, project / "mlruns")
    return MlflowClient(f"sqlite:///{database}")


@dataclass
class Run:
    """While it is open, its process holds a lock, and a file beside the lock has the status to give it otherwise."""

    project: Path
    name: str
    params: dict[str, str]
    tags: dict[str, str]
    dataset: tuple[str, str] | None
    """Its name and digest."""
    id: str | None
    _client: Any = None
    _finished_at: int | None = None

    def open(self) -> Any:
        """Starts or continues the run, the first time that it succeeds, and returns the client."""
        if self._client is None:
            self._notes.mkdir(parents=True, exist_ok=True)
            with FileLock(self._notes / "store.lock"):
                client = connect(self.project)
                self._end_abandoned_runs(client)
                self._start(client)
                self._alive = FileLock(self._notes / f"{self.id}.lock", thread_local=False)
                self._alive.acquire(timeout=0)
                write_text(self._notes / f"{self.id}.status", "KILLED")
            self._client = client
        return self._client

    def end(self, status: str, error: str) -> None:
        if self._client is None:
            return
        note = self._notes / f"{self.id}.status"
        try:
            with suppress(OSError):  # A full disk may be why the run ends.
                note.write_text(status)
            self._client.set_terminated(self.id, status, self._finished_at)
            if error:
                self._client.set_tag(self.id, "error", error)
            note.unlink(missing_ok=True)
            note.with_suffix(".lock").unlink(missing_ok=True)
        finally:
            self._alive.release()

    @property
    def _notes(self) -> Path:
        return self.project / "scratch" / "mlflow"

    def _start(self, client: Any) -> None:
        from mlflow.entities import Dataset, DatasetInput, Param, RunTag

        run = _existing_run(client, self.id) if self.id else None
        if run is None:
            run = client.create_run(_experiment(client, self.project), run_name=self.name)
            if self.dataset:
                client.log_inputs(run.info.run_id, [DatasetInput(Dataset(*self.dataset, "local", "{}"))])
        else:
            if run.info.status == "FINISHED":  # Scoring it a day later does not make its training a day longer.
                self._finished_at = run.info.end_time
            if "error" in run.data.tags:
                client.delete_tag(self.id, "error")
            client.update_run(self.id, "RUNNING")
        self.id = run.info.run_id
        params = [Param(key, value) for key, value in self.params.items() if key not in run.data.params]
        client.log_batch(self.id, params=params, tags=[RunTag(key, value) for key, value in self.tags.items()])

    def _end_abandoned_runs(self, client: Any) -> None:
        for note in self._notes.glob("*.status"):
            with suppress(Timeout, FileNotFoundError), FileLock(note.with_suffix(".lock"), timeout=0):
                if _existing_run(client, note.stem):
                    client.set_terminated(note.stem, note.read_text() or "KILLED")
                note.unlink()
                note.with_suffix(".lock").unlink()


def _existing_run(client: Any, run_id: str) -> Any:
    """None if it was deleted, or was logged to another store."""
    from mlflow.exceptions import MlflowException

    try:
        run = client.get_run(run_id)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
    return run if run.info.lifecycle_stage == "active" else None


def _experiment(client: Any, project: Path) -> str:
    """Its id. A deleted experiment keeps its name, so the next one gets a number."""
    first = os.environ.get("MLFLOW_EXPERIMENT_NAME") or project.name
    for number in itertools.count(1):
        name = first if number == 1 else f"{first}-{number}"
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            break
        if experiment.lifecycle_stage == "active":
            return experiment.experiment_id
    on_disk = client.tracking_uri.startswith("sqlite:")
    location = (project / "mlruns").as_uri() if on_disk else None
    return client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})


def _follow_move(database: Path, pictures: Path) -> None:
    """MLflow keeps absolute paths and has no call to change them, so a moved project would write to its old place."""
    new = pictures.as_uri()
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        query = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE 'file:%/mlruns'"
        for (old,) in connection.execute(query).fetchall():
            if old != new:
                print(f"The project has moved: MLflow now keeps its pictures in {pictures}.")
                connection.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE artifact_location = ?", (new, old)
                )
                connection.execute("UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", (old + "/", new + "/"))
