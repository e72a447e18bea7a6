# Generated figures of any colour on textured ground. It needs no files.
name: shapes
layout: shapes
shapes: {train_images: 400, val_images: 60, seed: 0}
