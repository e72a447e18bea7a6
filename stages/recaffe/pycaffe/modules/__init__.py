"""What scripts import by name, such as `caffe.io`. This folder is on `recaffe.__path__`."""
