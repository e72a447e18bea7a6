"""One reader for each format. A reader is a module with `TITLE`, `recognises(files)` and `read(files)`."""

from recaffe.data.sources.canvas import Canvas
from recaffe.data.sources.export import Entry, Export, Files, Malformed, well_formed
from recaffe.data.sources.readers.registry import FORMATS, read_export

__all__ = ["FORMATS", "Canvas", "Entry", "Export", "Files", "Malformed", "read_export", "well_formed"]
