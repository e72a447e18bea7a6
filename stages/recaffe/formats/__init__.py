"""Caffe's files: the schema, prototxt, weights, solver states, records and databases."""
