# @package _global_
# For one of timm's encoders. The net itself says how much more slowly each part of the encoder learns.
defaults:
  - finetune
solver:
  base_lr: 7.5e-4
  warmup: 0.1
  clip_gradients: 1
  max_iter: 4000
augment:
  crop_size: null # A transformer's tile, or else 256.
