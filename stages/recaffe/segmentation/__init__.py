"""The segmentation recipe: architectures, surgery, training, prediction and scoring."""
