import re

import numpy as np
import pytest

from recaffe.cli.main import main
from tests.pycaffe.project import LABELS, WEIGHTS, hidden_features, write_project
from tests.pycaffe.workspace import workspace  # noqa: F401

pytestmark = pytest.mark.usefixtures("workspace")

COMMAND = ["test", "-model", "net.prototxt", "-weights", "start.caffemodel"]


@pytest.mark.parametrize("batch", [3, 5, 16])
def test_fault_8_each_record_counts_once_whatever_the_batch_size(batch, capsys):
    write_project(batch=batch)
    assert main(COMMAND) == 0
    means = {name: float(value) for name, value in re.findall(r"\] (\w+) = (\S+)", capsys.readouterr().err)}
    scores = hidden_features() @ WEIGHTS["score"][0].T
    assert means["accuracy"] == pytest.approx(np.mean(scores.argmax(1) == LABELS))
    assert means["loss"] == pytest.approx(np.mean(np.log(np.exp(scores).sum(1)) - scores[range(10), LABELS]), rel=1e-5)


def test_fault_8_count_that_wraps_is_noted(capsys):
    write_project(batch=3)
    assert main([*COMMAND, "-iterations", "4"]) == 0
    assert "has 10 records, and 4 batches of 3 are 12: some count more than once" in capsys.readouterr().err


def test_no_iterations_are_refused(capsys):
    assert main([*COMMAND, "-iterations", "0"]) == 1
    assert "Make it 1 or more" in capsys.readouterr().err


def test_net_that_cannot_take_a_short_batch_is_refused_at_the_start(capsys):
    fixed = 'layer { name: "fix" type: "Reshape" bottom: "score" top: "fix" reshape_param { shape { dim: 9 } } }'
    write_project(batch=3, extra_layers=fixed)
    assert main(COMMAND) == 1
    log = capsys.readouterr().err
    assert "Make batch_size divide the 10 records" in log and "Batch 0" not in log
