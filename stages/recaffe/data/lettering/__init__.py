"""Users' names in pictures: in any script, on one line, and never two alike."""

from recaffe.data.lettering.lines import LINE_HEIGHT, Lettering

__all__ = ["LINE_HEIGHT", "Lettering"]
