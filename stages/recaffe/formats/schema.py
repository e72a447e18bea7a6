"""The messages of caffe.proto by name, as in `schema.NetParameter()`, and the phases TRAIN and TEST.

They come from a descriptor set, because generated code refuses any protobuf older than its compiler. The pool is
private, so a user's own caffe_pb2 can be imported beside them.
"""

from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

TRAIN, TEST = 0, 1

# Not by its path: a model from MLflow imports this from within a wheel.
_files = descriptor_pb2.FileDescriptorSet.FromString(resources.files(__package__).joinpath("caffe.desc").read_bytes())
DESCRIPTOR = descriptor_pool.DescriptorPool().AddSerializedFile(_files.file[0].SerializeToString())


def __getattr__(name: str) -> Any:
    if name not in DESCRIPTOR.message_types_by_name:
        raise AttributeError(f"Caffe's schema has no message {name}")
    globals()[name] = message_factory.GetMessageClass(DESCRIPTOR.message_types_by_name[name])
    return globals()[name]
