# @package _global_
# The preset that suits the model: the first whose pattern matches the model's name.
defaults:
  - /solver@_global_: "${match:${model}, {tiny: scratch, fcn*: finetune-vgg, dinov2: finetune-timm, convnext: finetune-timm, mobilenet: finetune-timm, timm: finetune-timm, *: finetune}}"
