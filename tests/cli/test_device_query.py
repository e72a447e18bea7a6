import torch

from recaffe.cli.main import main


def test_gpu_is_described_or_its_absence_is_stated(capsys):
    assert main(["device_query", "-gpu", "0"]) == 0
    assert ("Total global memory" if torch.cuda.is_available() else "finds no GPU") in capsys.readouterr().err
