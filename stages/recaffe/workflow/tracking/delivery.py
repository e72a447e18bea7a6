"""Emptying outboxes into MLflow, safely beside other processes and after a kill. Any step can be repeated."""

import itertools
import json
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from recaffe.errors import FormatError, ReadError
from recaffe.formats.files import read_bytes, remove
from recaffe.workflow.digests import value_digest
from recaffe.workflow.tracking import store
from recaffe.workflow.tracking.models import send_model
from recaffe.workflow.tracking.outbox import COVER, Cover, Outbox, RunName, outboxes_folder, warn
from recaffe.workflow.tracking.rescoring import TRAINED_IN_TAG, is_scored

KEY_TAG = "recaffe.key"
BATCH_SIZE = 1000


def catch_up(project: Path) -> None:
    """For a command that logs nothing itself: sends what earlier ones could not. It loads MLflow only if it must."""
    try:
        if store.has_moved(project):
            with _store_lock(project):
                store.follow_move(project)
        if any(_is_for_this_store(cover) for _, cover in _left_behind(project)):
            Courier(project).connect()
            print("Sent MLflow the logs that were waiting")
    except Exception as error:  # Each of MLflow's stores raises types of its own.
        warn_of(error)
    if others := sum(not _is_for_this_store(cover) for _, cover in _left_behind(project)):
        warn(
            f"{others} of the logs in {outboxes_folder(project)} are for another MLFLOW_TRACKING_URI. "
            "Run a command with that one to send them, or delete them."
        )


def warn_of(error: Exception) -> None:
    place = "MLFLOW_TRACKING_URI" if store.chosen_server() else store.DATABASE
    warn(f"cannot log to {place}; the work goes on, and its log is kept. ({textwrap.shorten(str(error), 300)})")


class Courier:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._client: Any = None

    def connect(self) -> None:
        """And sends the outboxes that no process has any more, oldest first, since one may begin another's run."""
        with _store_lock(self._project):
            self._client = self._client or store.connect(self._project)
            for outbox, cover in _left_behind(self._project):
                if _is_for_this_store(cover):
                    self._open(outbox, cover)
                    self.send(outbox, cover)
                    self.close(outbox, cover)

    def open(self, outbox: Outbox, cover: Cover) -> None:
        """Starts or continues the run, the first time that it succeeds."""
        if not cover.is_open:
            self.connect()
            with _store_lock(self._project):
                self._open(outbox, cover)

    def send(self, outbox: Outbox, cover: Cover) -> None:
        from mlflow.entities import Metric

        waiting = sorted(outbox.metrics.glob("[!.]*"))
        for first in range(0, len(waiting), 200):
            files = waiting[first : first + 200]
            metrics = [Metric(*row) for path in files for row in _rows(path)]
            for start in range(0, len(metrics), BATCH_SIZE):
                with _unless_refused():
                    self._client.log_batch(cover.run.id, metrics[start : start + BATCH_SIZE])
            for path in files:
                path.unlink()
        for path in sorted(filter(Path.is_file, outbox.files.rglob("[!.]*"))):
            folder = path.parent.relative_to(outbox.files).as_posix()
            with _unless_refused():
                self._client.log_artifact(cover.run.id, str(path), None if folder == "." else folder)
            path.unlink()
        if outbox.model.exists():
            with _unless_refused():
                send_model(self._client, cover.run.id, outbox.model)
            remove(outbox.model)

    def close(self, outbox: Outbox, cover: Cover) -> None:
        with _unless_refused():
            for key, value in cover.last_tags.items():
                self._client.set_tag(cover.run.id, key, value)
        with _unless_refused():
            if cover.error:
                self._client.set_tag(cover.run.id, "error", cover.error)
            self._client.set_terminated(cover.run.id, cover.status, cover.ended)
        _discard(outbox)

    def _open(self, outbox: Outbox, cover: Cover) -> None:
        from mlflow.entities import Dataset, DatasetInput, Param, RunTag

        if cover.is_open:
            return
        client, experiment = self._client, self._experiment(cover.experiment)
        run = self._find_for_scores(outbox, cover, experiment) if cover.scoring else self._find(cover.run, experiment)
        tags = dict(cover.tags)
        if cover.parent and (parent := self._find(cover.parent, experiment)):
            tags["mlflow.parentRunId"] = parent.info.run_id
        elif cover.parent and _is_yet_to_open(cover.parent, self._project):
            raise ConnectionError("The sweep's own run has yet to be sent.")

        if run is None:
            run = client.create_run(
                experiment, cover.started, {**cover.first_tags, KEY_TAG: cover.run.key}, cover.title
            )
        else:
            if run.info.status == "FINISHED":  # Scoring it a day later does not make its training a day longer.
                cover.ended = run.info.end_time
                outbox.write_cover(cover)
            if "error" in run.data.tags:
                client.delete_tag(run.info.run_id, "error")
            client.update_run(run.info.run_id, "RUNNING")
        cover.run = replace(cover.run, id=run.info.run_id)
        with _unless_refused():
            if cover.dataset and not (run.inputs and run.inputs.dataset_inputs):
                client.log_inputs(cover.run.id, [DatasetInput(Dataset(*cover.dataset, "local", "{}"))])
        with _unless_refused():
            params = [Param(key, value) for key, value in cover.params.items() if key not in run.data.params]
            client.log_batch(cover.run.id, params=params, tags=[RunTag(key, value) for key, value in tags.items()])
        cover.is_open, cover.server = True, store.chosen_server()
        outbox.write_cover(cover)

    def _find_for_scores(self, outbox: Outbox, cover: Cover, experiment: str) -> Any:
        """A run is scored once. Other scores get a run of their own, and the same ones add at most the model."""
        scoring = cover.scoring
        assert scoring
        while (run := self._find(cover.run, experiment)) and is_scored(run) and scoring.contradicts(run):
            cover.tags.setdefault(TRAINED_IN_TAG, run.info.run_id)
            cover.run, cover.title = RunName(value_digest([cover.run.key, scoring.method])), scoring.own_title
        if run and is_scored(run) and (run.info.status == "FINISHED" or not scoring.outcome):
            remove(outbox.metrics)
            remove(outbox.files)
            cover.tags, cover.params, cover.status, cover.error = {}, {}, "FINISHED", ""
        return run

    def _find(self, name: RunName, experiment: str) -> Any:
        """None if it was deleted, or was logged to another store."""
        from mlflow.exceptions import MlflowException

        try:
            if name.id and (run := self._client.get_run(name.id)).info.lifecycle_stage == "active":
                return run
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
        found = name.key.isalnum() and self._client.search_runs([experiment], f"tags.`{KEY_TAG}` = '{name.key}'")
        return found[0] if found else None

    def _experiment(self, first_name: str) -> str:
        """Its id. A deleted experiment keeps its name, so the next one gets a number."""
        for number in itertools.count(1):
            name = first_name if number == 1 else f"{first_name}-{number}"
            experiment = self._client.get_experiment_by_name(name)
            if experiment is None:
                break
            if experiment.lifecycle_stage == "active":
                return experiment.experiment_id
        on_disk = self._client.tracking_uri.startswith("sqlite:")
        location = (self._project / store.PICTURES).as_uri() if on_disk else None
        return self._client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})


def _left_behind(project: Path) -> Iterator[tuple[Outbox, Cover]]:
    """The outboxes that no process has. Each is ours until the next is asked for."""
    for path in sorted(outboxes_folder(project).glob(f"*/{COVER}")):
        outbox = Outbox(path.parent)
        with suppress(Timeout), outbox.lock.acquire(timeout=0):
            if cover := _cover_of(outbox):
                yield outbox, cover


def _cover_of(outbox: Outbox) -> Cover | None:
    """None if another process has just sent it, or a power cut has left it empty."""
    try:
        return outbox.read_cover()
    except ReadError:
        raise
    except FormatError:
        return None


def _is_yet_to_open(run: RunName, project: Path) -> bool:
    covers = (_cover_of(Outbox(path.parent)) for path in outboxes_folder(project).glob(f"*/{COVER}"))
    return any(cover and cover.run.key == run.key and not cover.is_open for cover in covers)


def _is_for_this_store(cover: Cover) -> bool:
    """One that has never reached its server also goes to another, since its address may have been mistyped."""
    server = store.chosen_server()
    return cover.server == server or bool(cover.server and server and not cover.run.id)


def _rows(path: Path) -> list[list[Any]]:
    try:
        return json.loads(read_bytes(path))
    except ValueError:  # A power cut has left it empty.
        return []


def _discard(outbox: Outbox) -> None:
    (outbox.folder / COVER).unlink(missing_ok=True)
    remove(outbox.folder)
    remove(Path(outbox.lock.lock_file))


@contextmanager
def _unless_refused() -> Iterator[None]:
    """What MLflow will never take, as for a run that was deleted, must not hold up all that comes after it."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code not in ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST"):
            raise
        warn(f"MLflow has refused part of a log. ({error.message:.300})")


def _store_lock(project: Path) -> FileLock:
    return FileLock(project / "scratch" / "locks" / "mlflow.lock")
