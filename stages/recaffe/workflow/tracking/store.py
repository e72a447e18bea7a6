"""MLflow's store: the server that MLFLOW_TRACKING_URI names, or else the workspace's own mlflow.db."""

import os
from pathlib import Path
from typing import Any

from recaffe.formats.files import output_file, read_text, write_text
from recaffe.workflow.digests import value_digest

DATABASE, PICTURES = "mlflow.db", "mlruns"

SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_UV_AUTO_DETECT": "false",  # A workspace's uv.lock would take the place of a model's requirements.
    # The tracker tries again by itself. MLflow's own attempts would delay the end of a run by minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
"""Environment variables that MLflow reads, unless the user has set them."""


def chosen_server() -> str | None:
    """A digest of its address."""
    address = os.environ.get("MLFLOW_TRACKING_URI")
    return value_digest(address.rstrip("/")) if address else None


def connect(project: Path) -> Any:
    """An MlflowClient. Hold a lock around this: two processes that create one database wreck it."""
    _quieten()
    from mlflow import MlflowClient

    if chosen_server():
        return MlflowClient(os.environ["MLFLOW_TRACKING_URI"])
    if not (project / DATABASE).exists():
        for leftover in project.glob(".mlflow.partial-*"):
            leftover.unlink()
        with output_file(project / DATABASE) as partial:  # A kill while its tables are being made would wreck it too.
            MlflowClient(_address(partial)).search_experiments()
    follow_move(project)
    return MlflowClient(_address(project / DATABASE))


def has_moved(project: Path) -> bool:
    """Whether mlflow.db may have been written elsewhere. Loading MLflow to ask it would take seconds."""
    note = _note_of_place(project)
    return (project / DATABASE).exists() and not (note.exists() and read_text(note) == (project / PICTURES).as_uri())


def follow_move(project: Path) -> None:
    """MLflow keeps absolute paths and its client cannot change them, so this goes through its own table classes."""
    if not has_moved(project):
        return
    _quieten()
    from mlflow.store.model_registry.dbmodels.models import SqlModelVersion
    from mlflow.store.tracking.dbmodels.models import SqlExperiment, SqlRun
    from sqlalchemy import NullPool, create_engine, func, select, update
    from sqlalchemy.orm import Session

    new = (project / PICTURES).as_uri()
    location: Any = SqlExperiment.artifact_location
    below: list[Any] = [SqlRun.artifact_uri, SqlModelVersion.source, SqlModelVersion.storage_location]
    engine = create_engine(_address(project / DATABASE), poolclass=NullPool, connect_args={"timeout": 30})
    with Session(engine) as session, session.begin():
        for old in set(session.scalars(select(location).where(location.like(f"file:%/{PICTURES}")))) - {new}:
            print(f"The project has moved: MLflow now keeps its models and pictures in {project / PICTURES}.")
            session.execute(update(SqlExperiment).where(location == old).values(artifact_location=new))
            for column in below:
                session.execute(update(column.class_).values({column: func.replace(column, f"{old}/", f"{new}/")}))
    write_text(_note_of_place(project), new)


def _address(database: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(database)).render_as_string()


def _note_of_place(project: Path) -> Path:
    return project / PICTURES / ".place"


def _quieten() -> None:
    for variable, value in SETTINGS.items():
        os.environ.setdefault(variable, value)
