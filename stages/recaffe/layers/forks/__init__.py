"""The layers of Caffe's forks. `lowering.py` tells those of one name apart, and `doubts.py` asks the caffemodel."""

from recaffe.layers.forks import detection, losses, normalisation, pair_data, regions, resampling, small  # noqa: F401
