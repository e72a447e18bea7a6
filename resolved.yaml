# Written by stages/configure.py. To change a value, edit params.yaml.
solver:
  type: AdamW
  base_lr: 0.008
  lr_policy: poly
  power: 0.9
  gamma: 0.1
  stepsize: 0
  stepvalue: []
  momentum: 0.9
  momentum2: 0.999
  rms_decay: 0.99
  delta: 1.0e-08
  weight_decay: 0.01
  regularization_type: L2
  clip_gradients: -1.0
  iter_size: 1
  max_iter: 1500
  display: 20
  average_loss: 20
  test_interval: 500
  snapshot: 500
  warmup: 0.03
  batch_size: 4
  keep_snapshots: 2
  patience: 0
  step_seconds: 0.0
augment:
  crop_size: 96
  min_scale: 0.9
  max_scale: 1.1
  mirror: true
  flip: false
  quarter_turns: false
  rotation: 0.0
  stretch: 0.0
  jitter: 0.1
  tint: 0.0
  blur: 0.0
  noise: 0.0
  rare_fraction: 0.3
  function: null
loss:
  normalize: true
  class_balance: 0.25
  class_weights: []
  dice: 0.5
  focal: 0.0
  function: null
seed: 1
device: auto
precision: auto
compile: false
processes: 1
workers: null
cache_megabytes: 2048
folds: 0
fold: 0
dataset:
  name: shapes
  layout: shapes
  root: ''
  voc_root: ''
  shapes:
    train_images: 400
    val_images: 60
    seed: 0
  images: .
  masks: []
  format: auto
  read_as: ''
  pair_by: name
  image_suffix: ''
  mask_suffix: ''
  skip_unpaired: false
  unpaired_as_background: false
  bands: []
  ranges: []
  split_lists: {}
  unused_splits: []
  val_fraction: 0.0
  group: auto
  classes: []
  ignore: []
  numbers: classes
  palettes: indices
  blended_edges: false
  masks_drawn_on: null
model:
  name: tiny
  architecture: tiny
  weights: null
  mean: null
  stride: 32
  at_once: false
  width: 32
  encoder: null
  drop_path: 0.0
  downscale: 1
  prototxt: null
prediction:
  flip: false
  scales:
  - 1.0
  window: null
digests:
  convert:
    revision: 2
  mean:
    revision: 1
  surgery:
    revision: 1
  train:
    revision: 1
  score:
    revision: 1
