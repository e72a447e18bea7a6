# @package _global_
# For FCN on VGG-16, which has no batch normalisation and so needs a low rate.
solver:
  type: AdamW
  base_lr: 1e-4
  max_iter: 10000
  batch_size: 2
  test_interval: 1000
  snapshot: 1000
augment:
  crop_size: 256
