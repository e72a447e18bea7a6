# PASCAL VOC 2012 segmentation (Everingham et al.), with its own train and val lists.
name: voc
layout: voc
root: data/VOCdevkit/VOC2012
masks_drawn_on: stored
classes:
  - {name: background, values: [0]}
  - {name: aeroplane, values: [1]}
  - {name: bicycle, values: [2]}
  - {name: bird, values: [3]}
  - {name: boat, values: [4]}
  - {name: bottle, values: [5]}
  - {name: bus, values: [6]}
  - {name: car, values: [7]}
  - {name: cat, values: [8]}
  - {name: chair, values: [9]}
  - {name: cow, values: [10]}
  - {name: diningtable, values: [11]}
  - {name: dog, values: [12]}
  - {name: horse, values: [13]}
  - {name: motorbike, values: [14]}
  - {name: person, values: [15]}
  - {name: pottedplant, values: [16]}
  - {name: sheep, values: [17]}
  - {name: sofa, values: [18]}
  - {name: train, values: [19]}
  - {name: tvmonitor, values: [20]}
ignore: [255]
