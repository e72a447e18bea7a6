"""What `import caffe` finds in a process that multiprocessing has spawned, which inherits only `sys.path`."""

import sys

from recaffe.pycaffe.aliases import stand_in_for_caffe

del sys.modules["caffe"]
stand_in_for_caffe()
