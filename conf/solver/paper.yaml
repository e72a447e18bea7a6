# @package _global_
# The FCN reference's recipe: whole images, one at a time, and a loss that is summed over pixels, hence the rates.
# They assume the activations of Caffe's VGG-16, so set model.weights to that caffemodel.
solver:
  type: SGD
  base_lr: "${match:${model.name}, {fcn16s: 1e-12, fcn8s: 1e-14, *: 1e-10}}"
  lr_policy: fixed
  momentum: 0.99
  weight_decay: 5e-4
  warmup: 0
  max_iter: 100000
  batch_size: 1
  display: 20
  average_loss: 20
  test_interval: 4000
  snapshot: 4000
augment:
  crop_size: 0
  min_scale: 1
  max_scale: 1
  mirror: false
  jitter: 0
  rare_fraction: 0
loss:
  normalize: false
  class_balance: 0
  dice: 0
