# @package _global_
# For a small net that starts from random weights.
solver:
  type: AdamW
  base_lr: 8e-3
  max_iter: 1500
  batch_size: 4
  display: 20
  test_interval: 500
  snapshot: 500
augment:
  crop_size: 96
  min_scale: 0.9
  max_scale: 1.1
  jitter: 0.1
