# A light skip decoder on ResNet-50, pretrained on ImageNet.
name: resnet50
architecture: resnet50
weights: hf://timm/resnet50.a1_in1k@767268603ca0cb0bfe326fa87277f19c419566ef
