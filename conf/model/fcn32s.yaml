# FCN on VGG-16, with scores at stride 32. `weights` may also be the path of a caffemodel.
name: fcn32s
architecture: fcn
stride: 32
weights: hf://timm/vgg16.tv_in1k@b8d8aa2dd860af9233c8c67385a8097fd6c35d3f
