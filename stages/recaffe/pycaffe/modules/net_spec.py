"""`caffe.net_spec`."""

from recaffe.layers.spec import Function, Layers, NetSpec, Parameters, Top, layers, params, to_proto  # noqa: F401
