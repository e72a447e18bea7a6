"""The user's files: layouts, pairing, masks, classes and splits."""
