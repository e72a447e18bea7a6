"""`caffe.proto`."""

from recaffe.pycaffe.modules.proto import caffe_pb2 as caffe_pb2
