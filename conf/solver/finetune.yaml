# @package _global_
# For a pretrained encoder with batch normalisation.
solver:
  type: Muon
  base_lr: 2e-3
  weight_decay: 0.05
  max_iter: 10000
  batch_size: 4
  test_interval: 1000
  snapshot: 500
augment:
  crop_size: 256
  min_scale: 0.6 # Mostly shrinking: a crop that shows more of the scene teaches more.
  max_scale: 1.3
  rotation: 5
  stretch: 0.1
  jitter: 0.3
  tint: 0.1
  blur: 0.8
  noise: 5
loss:
  class_balance: 0.1 # Dice and rare sampling favour small classes already. More would over-predict them.
