# @package _global_
# For a pretrained encoder with batch normalisation.
solver:
  type: AdamW
  base_lr: 1e-3
  max_iter: 10000
  batch_size: 4
  test_interval: 1000
  snapshot: 500
augment:
  crop_size: 256
  rotation: 5
  jitter: 0.3
  blur: 0.8
  noise: 5
