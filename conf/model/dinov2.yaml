# A vision transformer, pretrained without labels. It learns well from few images, and is slow to predict.
name: dinov2
architecture: timm
encoder: vit_small_patch14_dinov2
weights: hf://timm/vit_small_patch14_dinov2.lvd142m@4610ca143709d58a633b6397a74412c2c3842454
