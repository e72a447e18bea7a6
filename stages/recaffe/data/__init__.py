"""Images and masks, from the user's folders to batches. Nothing here loads torch."""
