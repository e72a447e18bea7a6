"""The values that `device` and `precision` may take. They stand apart so that checking a config does not load torch."""

import re

DEVICE = re.compile(r"auto|cpu|cuda(:\d+)?")
PRECISIONS = ("auto", "float32", "bfloat16")
