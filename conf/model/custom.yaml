# Your own net. Set model.prototxt, and model.weights if it starts from a caffemodel, in params.yaml's overrides.
name: custom
architecture: custom
prototxt: null
weights: null
