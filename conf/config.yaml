# Precedence: the schema's defaults < this file < the presets < params.yaml < the command line.
defaults:
  - schema
  - _self_
  - dataset: shapes
  - solver: auto # Before model: Hydra reads this list from the end, and `auto` needs to know the model.
  - model: tiny
  - override hydra/job_logging: none

# Keys without a section, whose values resolved.yaml shows:
#   seed
#   device      auto, cpu, cuda, cuda:1, ...
#   precision   auto, float32 or bfloat16
#   compile     true trains under torch.compile.
#   processes   Data-parallel training; each process takes solver.batch_size images.
#   workers     Threads that load images; null is one for each core. Their number changes no result.
#   cache_megabytes  The memory for decoded images, in each process. Nor does this change a result.
#   folds, fold Cross-validation: val is this fold, from 0, of train and val together.

hydra:
  output_subdir: null
  job_logging: {root: {level: WARNING}}
