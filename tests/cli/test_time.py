import re

from recaffe.cli.main import main
from tests.pycaffe.project import write_project
from tests.pycaffe.workspace import workspace  # noqa: F401


def test_every_layer_is_timed_in_caffes_words_and_then_the_rewritten_net(workspace, capsys):  # noqa: F811
    write_project()
    assert main(["time", "-model", "net.prototxt", "-iterations", "2", "-phase", "TEST"]) == 0
    log = capsys.readouterr().err
    layers = ["data", "label_data_1_split", "hidden", "relu", "score", "score_score_0_split", "loss", "accuracy"]
    expected = [f"{layer:>10}\t{direction}" for layer in layers for direction in ("forward", "backward")]
    expected += ["Average Forward pass", "Average Backward pass", "Average Forward-Backward", "Total Time"]
    expected += ["Rewritten net, forward alone", "Rewritten net, forward and backward"]
    assert re.findall(r"\] ([^:\n]+): \S+ ms\.", log) == expected
