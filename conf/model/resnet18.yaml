# A light skip decoder on ResNet-18, pretrained on ImageNet.
name: resnet18
architecture: resnet18
weights: hf://timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf
