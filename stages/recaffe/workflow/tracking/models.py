"""Giving a run its model. Any step can be repeated.

It goes among the run's own artifacts. MLflow's separate logged models have no place on a run's page from which to
download or register them.
"""

import json
from pathlib import Path
from typing import Any

from recaffe.errors import FormatError, ReadError
from recaffe.formats.files import read_json, remove
from recaffe.workflow.tracking.outbox import MODEL_NOTE, warn
from recaffe.workflow.tracking.pyfunc import NAME, write_pyfunc

MODELS_TAG = "mlflow.log-model.history"
"""It gives the page its button to register. It is set last, so a run that has it has the whole model."""

_TOO_LARGE = 413


def send_model(client: Any, run_id: str | None, waiting: Path) -> None:
    """`waiting` is what `Outbox.log_model` wrote. A run that has its model keeps it."""
    logged = json.loads(client.get_run(run_id).data.tags.get(MODELS_TAG, "[]"))
    if any(model["artifact_path"] == NAME for model in logged):
        return
    try:
        note = read_json(waiting / MODEL_NOTE)
    except ReadError:
        raise
    except FormatError:  # A power cut has left it empty. The next scoring sends the model.
        return

    packed = waiting / "pyfunc"
    remove(packed)
    summary = write_pyfunc(waiting, packed, run_id, **note)
    try:
        client.log_artifacts(run_id, str(packed), NAME)
    except OSError as error:
        if getattr(getattr(error, "response", None), "status_code", None) != _TOO_LARGE:
            raise
        # Trying for ever would hold up all later logs.
        warn("MLflow's server refuses a file as large as the model. Raise its limit, and run the score stage again.")
        return
    client.set_tag(run_id, MODELS_TAG, json.dumps([*logged, summary]))
