"""Writing a dataset as databases, with its audit and its mean."""
