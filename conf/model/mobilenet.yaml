# A light skip decoder on MobileNetV3, pretrained on ImageNet.
name: mobilenet
architecture: timm
encoder: mobilenetv3_large_100
weights: hf://timm/mobilenetv3_large_100.ra_in1k@96f46a1c52932f27492dff66c72378eb99b443a7
