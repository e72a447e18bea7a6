"""The loader of the models that MLflow holds. Stored models name this module, so it keeps its name."""

import base64
import binascii
import threading
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from recaffe.errors import DataError, RecaffeError, explaining_memory
from recaffe.segmentation.config import PredictionConfig
from recaffe.segmentation.prediction.encoded import mask_of
from recaffe.segmentation.prediction.segmenter import Segmenter


class ServedModel:
    def __init__(self, segmenter: Segmenter) -> None:
        self._segmenter = segmenter
        self._turn = threading.Lock()
        """The server has a thread for each request. One image at a time bounds the memory."""

    def predict(self, table: pd.DataFrame, params: None = None) -> pd.DataFrame:
        """From a column `image` of files' bytes to a column `mask` of PNGs' bytes."""
        try:
            masks = [self._mask(content, f"The image in row {row}") for row, content in enumerate(table["image"])]
        except RecaffeError as error:  # The server passes on the text of no other type.
            raise MlflowException.invalid_parameter_value(str(error)) from None
        return pd.DataFrame({"mask": masks}, table.index, dtype=object)

    def get_raw_model(self) -> Segmenter:
        return self._segmenter

    def _mask(self, content: object, name: str) -> bytes:
        if not isinstance(content, bytes | bytearray):
            raise DataError(f"{name} is a {type(content).__name__}. Give the file's bytes, not its path or address.")
        with self._turn, explaining_memory():
            return mask_of(self._segmenter, _out_of_base64(bytes(content)), name)


def _out_of_base64(content: bytes) -> bytes:
    """MLflow's server decodes a request's `dataframe_records`, but passes its `inputs` and `instances` on as text."""
    try:
        return base64.b64decode(content.replace(b"\n", b""), validate=True)
    except binascii.Error:
        return content


def _load_pyfunc(folder: str, model_config: dict[str, Any]) -> ServedModel:
    """MLflow calls this by its name."""
    prediction = {key: value for key, value in model_config.items() if key != "device"}
    if not isinstance(prediction["flip"], bool) or not isinstance(prediction["scales"], list | tuple):
        raise MlflowException.invalid_parameter_value(
            f"model_config is {model_config}. Give flip as True or False, and scales as a list of numbers."
        )
    return ServedModel(Segmenter.load(folder, PredictionConfig(**prediction), model_config["device"]))
