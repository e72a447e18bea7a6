from tests.pycaffe.workspace import workspace  # noqa: F401
