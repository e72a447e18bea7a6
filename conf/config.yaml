# Precedence: the schema's defaults < this file < the presets < params.yaml < the command line.
defaults:
  - schema
  - _self_
  - dataset: shapes
  - solver: auto # Before model: Hydra reads this list from the end, and `auto` needs to know the model.
  - model: tiny
  - override hydra/job_logging: none

seed: 1
device: auto # auto, cpu, cuda, cuda:1, ...
precision: auto # auto, float32 or bfloat16
processes: 1 # Data-parallel training; each process takes solver.batch_size images.
workers: 2 # Threads that load images. Their number changes no result.

hydra:
  output_subdir: null
  job_logging: {root: {level: WARNING}}
