"""Finding and reading image files: upright, with every band, and whole or not at all."""

from recaffe.data.images.arrays import ArrayImage
from recaffe.data.images.finding import IMAGE_SUFFIXES, find_images
from recaffe.data.images.opening import is_tiff, open_image, open_pages, read_image
from recaffe.data.images.photos import ImageFile, encode_image
from recaffe.data.images.rasters import WHOLE, Joined, Raster, Window, upright
from recaffe.data.images.tiff import TiffImage

__all__ = [
    "IMAGE_SUFFIXES",
    "WHOLE",
    "ArrayImage",
    "ImageFile",
    "Joined",
    "Raster",
    "TiffImage",
    "Window",
    "encode_image",
    "find_images",
    "is_tiff",
    "open_image",
    "open_pages",
    "read_image",
    "upright",
]
