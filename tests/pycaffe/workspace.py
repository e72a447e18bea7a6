"""A folder to run in, and the undoing of all that scripts and Python layers do to the process."""

import logging
import sys
from pathlib import Path

import pytest

from recaffe.pycaffe import aliases, settings


@pytest.fixture
def workspace(tmp_path, monkeypatch, device):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", list(sys.argv))
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(settings, "_settings", settings._Settings(wants_gpu=device.type == "cuda"))
    monkeypatch.setattr(logging.getLogger("recaffe"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("recaffe"), "propagate", True)
    monkeypatch.delenv("GLOG_minloglevel", raising=False)
    before = set(sys.modules)
    yield tmp_path
    for name in set(sys.modules) - before:
        source = Path(vars(sys.modules[name]).get("__file__") or "/")
        is_users = source.is_relative_to(tmp_path) or source.is_relative_to(Path(__file__).with_name("scripts"))
        if is_users or name in aliases.FCN_MODULES:
            del sys.modules[name]
