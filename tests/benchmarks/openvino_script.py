"""`openvino_script.py MODEL.onnx PRECISION IMAGES OUT`: the few lines with which anyone could run an exported model."""

import sys
from pathlib import Path

import cv2
import numpy as np

sys.modules["openvino_telemetry"] = None
import openvino  # noqa: E402

file, precision, images, out = sys.argv[1:]
paths = sorted(Path(images).iterdir())
model = openvino.Core().read_model(file)
model.reshape([1, 3, *cv2.imread(paths[0]).shape[:2]])
run = openvino.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": precision})
Path(out).mkdir()
for path in paths:
    scores = run(cv2.imread(path).transpose(2, 0, 1)[None].astype(np.float32))[0]
    cv2.imwrite(Path(out, f"{path.stem}.png"), scores[0].argmax(0).astype(np.uint8))
