# FCN-32s with a skip from pool4.
defaults: [fcn32s, _self_]
name: fcn16s
stride: 16
