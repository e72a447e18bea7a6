"""The files below a folder."""

import os
from collections.abc import Collection
from pathlib import Path

from recaffe.errors import DataError
from recaffe.formats.files import PathLike

TIFF_SUFFIXES = frozenset({".btf", ".tif", ".tiff"})
IMAGE_SUFFIXES = TIFF_SUFFIXES | frozenset(
    {".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".webp"}
)
_STRAY_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir")


def find_images(folder: PathLike, suffixes: Collection[str] | None = IMAGE_SUFFIXES) -> list[Path]:
    """The images at any depth below `folder`, sorted; or, without `suffixes`, all files.

    Hidden files and what archivers leave behind are passed over.
    """

    def refuse(error: OSError) -> None:
        raise DataError(f"{error.filename}: {error.strerror}. Give a folder that can be read.")

    found = []
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if "dvc.yaml" in files and Path(parent) != Path(folder):  # A workspace, with pictures of our own making.
            folders.clear()
            continue
        here = Path(parent).resolve()
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", *_STRAY_FOLDERS)) and not here.is_relative_to(Path(parent, name).resolve())
        ]
        found += [Path(parent, name) for name in files if not name.startswith(".")]
    return sorted((path for path in found if suffixes is None or path.suffix.lower() in suffixes), key=Path.as_posix)
