# FCN-8s whose skips are scaled down, so that it learns in one go from VGG-16.
defaults: [fcn8s, _self_]
name: fcn8s-atonce
at_once: true
