# What to train. Each of the three choices names a file in conf/. After a change, run `dvc repro`.
dataset: shapes
model: tiny
solver: auto

# Single values, on top of the choices, such as {solver: {base_lr: 0.0003}, seed: 2}. resolved.yaml shows every key.
overrides: {}
