"""A folder in the place of the Hugging Face hub, with random weights for any of timm's models."""

import json

import pytest
import torch

from recaffe.segmentation.config import ModelConfig
from recaffe.segmentation.models import pretrained

MEAN, DEVIATION = [0.5, 0.4, 0.3], [0.2, 0.25, 0.3]


def published(name, folder):
    """Returns timm's own model, with its classifier. No two of its tensors are alike, and no branch starts at 0."""
    import timm
    from safetensors.torch import save_file

    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        model = timm.create_model(name).eval()
        for tensor in model.state_dict().values():
            if tensor.is_floating_point() and tensor.ndim == 1:
                tensor += 0.2 * torch.rand_like(tensor)
    folder.mkdir(parents=True)
    save_file({key: x.clone().contiguous() for key, x in model.state_dict().items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(
        json.dumps({"architecture": name, "pretrained_cfg": {"mean": MEAN, "std": DEVIATION}})
    )
    return model


def from_folder(name, folder, dataset, **changes):
    """The surgery stage's output for that model, and timm's own."""
    from tests.segmentation.small import prepared

    theirs = published(name, folder / "hub")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pretrained, "_download", lambda address, file: str(folder / "hub" / file))
        model = ModelConfig("timm", "timm", weights=f"hf://timm/{name}", width=16)
        return prepared(dataset, folder / "start", model, **changes), theirs
