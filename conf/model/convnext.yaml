# A light skip decoder on ConvNeXt-tiny, pretrained on ImageNet-12k.
name: convnext
architecture: timm
encoder: convnext_tiny
weights: hf://timm/convnext_tiny.in12k_ft_in1k@aa096f03029c7f0ec052013f64c819b34f8ad790
