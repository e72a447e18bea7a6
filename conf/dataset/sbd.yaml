# Trains on the Semantic Boundaries Dataset (Hariharan et al.), and scores on seg11valid:
# the 736 images of PASCAL VOC 2011's val list that are not in SBD's train list.
defaults: [voc, _self_]
name: sbd
layout: sbd
root: data/benchmark_RELEASE/dataset
voc_root: data/VOCdevkit/VOC2012
