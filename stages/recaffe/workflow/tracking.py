"""Logging to MLflow, from a thread, so that a slow or absent server never holds training up."""

import json
import os
import re
import sys
import textwrap
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from recaffe.fcn.tracker import Tracker
from recaffe.workflow.store import Run

SEND_EVERY_S = 1
RETRY_AFTER_S = 15
BATCH_SIZE = 1000
KEPT_IMAGES = 64


@contextmanager
def mlflow_run(
    name: str,
    params: Mapping[str, Any] | None = None,
    *,
    tags: Mapping[str, Any] | None = None,
    dataset: tuple[str, str] | None = None,
    run_id: str | None = None,
    project: Path | None = None,
) -> Iterator["MlflowTracker"]:
    """A run at MLFLOW_TRACKING_URI, or else in the mlflow.db of `project` (by default, the current folder).

    It continues `run_id` if MLflow still has that run, and ends as FINISHED, FAILED or KILLED, as the block does.
    `dataset` is a name and a digest.
    """
    run = Run(project or Path.cwd(), name, _as_text(params or {}), _as_text(tags or {}), dataset, run_id)
    tracker = MlflowTracker(run)
    try:
        yield tracker
    except KeyboardInterrupt:
        tracker.close("KILLED")
        raise
    except BaseException as error:
        tracker.close("FAILED", error=str(error)[:5000])
        raise
    tracker.close("FINISHED")


class MlflowTracker(Tracker):
    """Keeps what it could not send, and tries again."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._metrics: list[tuple[str, float, int, int]] = []
        self._files: deque[tuple[str, np.ndarray | str]] = deque(maxlen=KEPT_IMAGES)
        self._names: dict[str, str] = {}
        self._reachable = True
        self._closing = threading.Event()
        self._send()  # At once, so that the caller has an id to resume with.
        self._sender = threading.Thread(target=self._keep_sending, daemon=True)
        self._sender.start()

    @property
    def run_id(self) -> str | None:
        """None while a new run has not reached the server."""
        return self._run.id

    def log_metrics(self, metrics: Mapping[str, float], step: int) -> None:
        now = round(time.time() * 1000)
        self._metrics += [(self._valid_name(key), float(value), now, step) for key, value in metrics.items()]

    def log_image(self, key: str, rgb: np.ndarray, step: int) -> None:
        # As a plain file: MLflow's chart of an image series hides the image under a list of all the run's params.
        name = self._valid_name(key).replace("/", "_")
        self._files.append((f"pictures/{name}_{step:06}.png", rgb.copy()))

    def log_text(self, file_name: str, text: str) -> None:
        self._files.append((file_name, text))

    def close(self, status: str, error: str = "") -> None:
        self._closing.set()
        self._sender.join()
        self._send()
        with self._tolerating_failure():
            self._run.end(status, error)
        if not self._reachable:
            _warn(f'MLflow\'s record of "{self._run.name}" is incomplete. The files that the run wrote are whole.')

    def _keep_sending(self) -> None:
        while not self._closing.wait(SEND_EVERY_S if self._reachable else RETRY_AFTER_S):
            self._send()

    def _send(self) -> None:
        with self._tolerating_failure():
            client = self._run.open()
            from mlflow.entities import Metric

            while batch := self._metrics[:BATCH_SIZE]:
                client.log_batch(self.run_id, [Metric(*metric) for metric in batch])
                del self._metrics[: len(batch)]
            while self._files:
                name, content = self._files[0]
                log = client.log_text if isinstance(content, str) else client.log_image
                log(self.run_id, content, name)
                self._files.popleft()
            self._reachable = True

    @contextmanager
    def _tolerating_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each of MLflow's stores raises types of its own.
            if self._reachable:
                reason = textwrap.shorten(str(error), 300)
                place = "MLFLOW_TRACKING_URI" if os.environ.get("MLFLOW_TRACKING_URI") else "mlflow.db"
                _warn(f"cannot log to {place}; the work goes on, and logging will be tried again. ({reason})")
            self._reachable = False

    def _valid_name(self, key: str) -> str:
        """MLflow takes few characters, and only what is a normal path. Keys that differ keep names that differ."""
        if key not in self._names:
            parts = re.sub(r"[^\w\-.: /]", "_", key)[:240].split("/")
            name = "/".join(part if part.strip(".") else "_" for part in parts)
            while name in self._names.values():
                name += "_"
            self._names[key] = name
        return self._names[key]


def _as_text(values: Mapping[str, Any]) -> dict[str, str]:
    texts = {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for key, value in values.items()
    }
    return {key: text[:5000] for key, text in texts.items()}


def _warn(message: str) -> None:
    print(f"recaffe: warning: {message}", file=sys.stderr)
