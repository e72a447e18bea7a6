# Precedence: the schema's defaults < this file < the presets < params.yaml < the command line.
# resolved.yaml shows every key with its value.
defaults:
  - schema
  - _self_
  - dataset: shapes
  - solver: auto # Before model: Hydra reads this list from the end, and `auto` needs to know the model.
  - model: tiny
  - override hydra/job_logging: none

hydra:
  output_subdir: null
  job_logging: {root: {level: WARNING}}
