"""What Caffe's commands do, which pycaffe does too: its log, its files of nets and solvers, timing."""
