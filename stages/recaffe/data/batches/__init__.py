"""From records to batches: their order, sampling and augmentation."""
