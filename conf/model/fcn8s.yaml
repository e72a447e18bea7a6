# FCN-32s with skips from pool4 and pool3.
defaults: [fcn32s, _self_]
name: fcn8s
stride: 8
