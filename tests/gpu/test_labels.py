"""On a GPU, a pass does not wait to hear that a label is out of range."""

import numpy as np
import pytest

from recaffe.errors import DataError
from recaffe.formats import schema
from recaffe.layers.spec import NetSpec
from recaffe.layers.spec import layers as L
from recaffe.solver.solver import Solver


@pytest.mark.pretend
@pytest.mark.parametrize(("place", "label"), [(0, 3), (13, -1), (19, 7)])
def test_a_bad_label_stops_the_run_before_its_snapshot(place, label, device, tmp_path):
    n = NetSpec()
    n.data, n.label = L.MemoryData(ntop=2, batch_size=4, channels=1, height=1, width=1)
    n.loss = L.SoftmaxWithLoss(L.InnerProduct(n.data, num_output=3), n.label)
    settings = {"base_lr": 0.1, "lr_policy": "fixed", "max_iter": 5, "snapshot_prefix": str(tmp_path / "model")}
    solver = Solver(schema.SolverParameter(train_net_param=n.to_proto(), **settings), device)
    labels = np.zeros(20)
    labels[place] = label
    solver.net.layers[0].set_arrays(np.ones((20, 1, 1, 1)), labels)
    with pytest.raises(DataError, match=f'"loss".*found the label {label}, and expected 0 to 2'):
        solver.solve()
    assert not list(tmp_path.iterdir())
