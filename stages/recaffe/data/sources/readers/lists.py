"""Text files with an image and its mask on each line."""

from recaffe.data.sources.export import Export, Files
from recaffe.data.sources.listings import is_list, listed_pairs

TITLE = "lists of pairs"


def recognises(files: Files) -> bool:
    return bool(files.places) and all(map(is_list, files.places))


def read(files: Files) -> Export:
    return Export([pair for place in files.places for pair in listed_pairs(place, files.image_folder)])
