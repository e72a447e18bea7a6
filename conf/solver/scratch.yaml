# @package _global_
# For a small net that starts from random weights.
solver:
  type: AdamW
  base_lr: 4e-3
  max_iter: 600
  batch_size: 8
  test_interval: 200
  snapshot: 200
augment:
  crop_size: 96
