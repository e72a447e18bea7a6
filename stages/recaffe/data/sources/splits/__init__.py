"""Which images belong together, and which side of the split each group goes to."""
