"""`caffe.proto`."""

from recaffe.pycaffe.modules.proto import caffe_pb2

__all__ = ["caffe_pb2"]
