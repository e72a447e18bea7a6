"""Packing a model folder in MLflow's format, with all that it needs to predict on another machine."""

import io
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from recaffe.data.images import encode_image
from recaffe.data.inputs import InputDescription
from recaffe.formats.files import write_bytes
from recaffe.segmentation.model_folder import ModelCard, link_essentials
from recaffe.workflow.installation import wheel

NAME = "model"
"""As in runs:/RUN/model."""

LOADER = "recaffe.serving"

REQUIREMENTS = (
    "imagecodecs",
    "lmdb",
    "mlflow",
    "numpy",
    "opencv-python-headless",
    "pandas",
    "pillow",
    "protobuf",
    "tifffile",
    "torch",
)
"""What the loader imports. recaffe is not on PyPI, so the model carries it instead."""

_EXAMPLE_SIDE = 32


def write_pyfunc(
    model: Path, out: Path, run_id: str | None, iteration: int, prediction: Mapping[str, Any]
) -> dict[str, Any]:
    """`out` is a model folder as well, which recaffe's commands take. Returns MLflow's summary of the model."""
    import pandas as pd
    from mlflow import pyfunc
    from mlflow.models import Model, ModelSignature
    from mlflow.types import ColSpec, Schema

    card = ModelCard.read(model)
    description = Model(NAME, run_id)
    pyfunc.save_model(
        out,
        loader_module=LOADER,
        mlflow_model=description,
        signature=ModelSignature(Schema([ColSpec("binary", "image")]), Schema([ColSpec("binary", "mask")])),
        input_example=pd.DataFrame({"image": [_example(card.input)]}),
        pip_requirements=list(map(_pinned, [*REQUIREMENTS, *card.packages])),
        model_config={"device": "auto", **prediction},
        metadata={"iteration": iteration, "classes": card.classes},
    )
    link_essentials(model, out)
    # MLflow puts `code` on the path, and Python imports from a wheel. As a folder, it would be hundreds of uploads.
    name, archive = wheel()
    write_bytes(out / "code" / name, archive)
    description.flavors[pyfunc.FLAVOR_NAME][pyfunc.CODE] = f"code/{name}"
    description.model_size_bytes = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    description.save(out / "MLmodel")
    return description.get_tags_dict()


def _pinned(name: str) -> str:
    """Without a label such as +cpu, which PyPI does not have."""
    try:
        return f"{name}=={metadata.version(name).partition('+')[0]}"
    except metadata.PackageNotFoundError:  # Another distribution provides it, as conda's OpenCV does.
        return name


def _example(takes: InputDescription) -> bytes:
    """A file of the kind that the model takes. It is a ramp, so that no image of the user's travels with the model."""
    low, high = np.transpose(takes.ranges)
    ramp = np.broadcast_to(np.linspace(low, high, _EXAMPLE_SIDE), (_EXAMPLE_SIDE, _EXAMPLE_SIDE, len(low)))
    if not takes.bands:
        return encode_image(ramp.astype(np.uint8))
    import tifffile

    file, values = io.BytesIO(), ramp.astype(np.float32 if takes.bands.is_deep else np.uint8).squeeze()
    layout: Any = "contig" if len(low) > 1 else None
    tifffile.imwrite(file, values, photometric="minisblack", planarconfig=layout, compression="zlib")
    return file.getvalue()
