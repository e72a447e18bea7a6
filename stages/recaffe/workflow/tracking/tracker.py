"""A run that is logged to while it goes on. A thread sends, so that a slow or absent server holds nothing up."""

import json
import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recaffe.workflow.tracking.delivery import Courier, warn_of
from recaffe.workflow.tracking.outbox import Cover, Outbox, RunName, now, outboxes_folder, unique_name, warn
from recaffe.workflow.tracking.rescoring import OUTCOME_TAG, Scoring
from recaffe.workflow.tracking.store import chosen_server

SEND_EVERY_S = 1
RETRY_AFTER_S = 15
LAST_TRIES_S = 3
"""How long the end of a run waits for a server that is busy."""


@contextmanager
def mlflow_run(
    title: str,
    params: Mapping[str, Any] | None = None,
    *,
    tags: Mapping[str, Any] | None = None,
    first_tags: Mapping[str, Any] | None = None,
    dataset: tuple[str, str] | None = None,
    run: RunName | None = None,
    parent: RunName | None = None,
    project: Path | None = None,
    scoring: Scoring | None = None,
) -> Iterator["MlflowTracker"]:
    """A run at MLFLOW_TRACKING_URI, or else in the mlflow.db of `project` (by default, the current folder).

    It continues `run` if MLflow has that, and ends as FINISHED, FAILED or KILLED, as the block does.
    A `scoring` is sent only at the end, since a run that has other scores will not take it.
    """
    project = project or Path.cwd()
    experiment = os.environ.get("MLFLOW_EXPERIMENT_NAME") or project.name
    cover = Cover(
        run or RunName.new(), title, chosen_server(), experiment, now(), parent, dataset=dataset, scoring=scoring
    )
    cover.params, cover.tags, cover.first_tags = (_as_text(values or {}) for values in (params, tags, first_tags))
    tracker = MlflowTracker(project, cover)
    try:
        tracker.start()
        yield tracker
    except KeyboardInterrupt:
        tracker.close("KILLED")
        raise
    except BaseException as error:
        tracker.close("FAILED", error=str(error)[:5000])
        raise
    tracker.close("FINISHED")


class MlflowTracker(Outbox):
    def __init__(self, project: Path, cover: Cover) -> None:
        super().__init__(outboxes_folder(project) / unique_name())
        self._courier, self._cover = Courier(project), cover
        self._failure = ""
        self._closing = threading.Event()
        self._sender = threading.Thread(target=self._keep_sending, daemon=True)

    @property
    def run(self) -> RunName:
        """A new run has no id until it has reached the server."""
        return self._cover.run

    def start(self) -> None:
        self.lock.acquire()
        self.write_cover(self._cover)
        if not self._cover.scoring:
            self._send()
            self._sender.start()

    def tag_at_end(self, tags: Mapping[str, Any]) -> None:
        self._cover.last_tags |= _as_text(tags)

    def close(self, status: str, error: str = "") -> None:
        cover = self._cover
        try:
            self._closing.set()
            if self._sender.is_alive():
                self._sender.join()
            cover.status, cover.error, cover.ended = status, error, cover.ended or now()
            if cover.scoring and cover.scoring.outcome:
                cover.tags[OUTCOME_TAG] = cover.scoring.outcome
            self.write_cover(cover)
            deadline = time.monotonic() + LAST_TRIES_S
            while not self._send(last=True) and time.monotonic() < deadline:
                time.sleep(LAST_TRIES_S / 3)
        finally:
            self.lock.release()
        if self._failure:
            warn(f'The rest of the log of "{cover.title}" waits in {self.folder}. The next command will send it.')

    def _keep_sending(self) -> None:
        while not self._closing.wait(RETRY_AFTER_S if self._failure else SEND_EVERY_S):
            self._send()

    def _send(self, last: bool = False) -> bool:
        try:
            self._courier.open(self, self._cover)
            self._courier.send(self, self._cover)
            if last:
                self._courier.close(self, self._cover)
            self._failure = ""
        except Exception as error:  # Each of MLflow's stores raises types of its own.
            if not self._failure:
                warn_of(error)
            self._failure = repr(error)
        return not self._failure


def _as_text(values: Mapping[str, Any]) -> dict[str, str]:
    texts = {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for key, value in values.items()
    }
    return {key: text[:5000] for key, text in texts.items()}
