# Any of timm's models as the encoder. Set model.weights to hf://timm/NAME in params.yaml's overrides.
name: timm
architecture: timm
weights: null
