"""What the names of files and folders say: image or mask, which split, and which sample."""

import hashlib
import re
import unicodedata
from functools import lru_cache
from pathlib import PurePath, PurePosixPath

from recaffe.data.images import IMAGE_SUFFIXES

_IMAGE = "jpegimages|leftimg|images?|imgs?|photos?|pictures?|frames?|originals?|inputs?|rgb|raw"
_MASK = (
    "masks?|msk|label(?:s|ids|maps?)?|lbl|annotations?|annots?|anno|anns?|gt(?:fine|coarse)?|ground|truths?"
    "|segmentations?(?:class)?|seg(?:s|maps?)?|targets?|trimaps?"
)
_SPLITS = {"train": "train(?:ing)?", "val": "val(?:id|idation)?|dev", "test": "test(?:ing)?"}
_SPLIT = "|".join(_SPLITS.values())

# Words may be run together, as in "trainannot".
_ROLE_WORD = re.compile(f"({_SPLIT})?(?:{_IMAGE}|{_MASK}|set|data|dir|split)*({_SPLIT})?")
_MASK_WORD = re.compile(f"(?:{_SPLIT}|{_IMAGE})*(?:{_MASK})+(?:{_SPLIT}|{_IMAGE})*")
_IMAGE_WORD = re.compile(f"(?:{_SPLIT})?(?:{_IMAGE})+(?:{_SPLIT})?")

_INVISIBLE = dict.fromkeys(map(ord, "\0\N{SOFT HYPHEN}\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"))


def folded(text: str) -> str:
    """The same for names that differ only in letter case, or in how the file system composes accents."""
    return unicodedata.normalize("NFC", text).casefold()


def tidy(text: str) -> str:
    """One spelling for texts that look the same: composed accents, single plain spaces, and nothing invisible."""
    return " ".join(unicodedata.normalize("NFC", text.translate(_INVISIBLE)).split())


def loose(text: str) -> str:
    """The same for what people type for one name: in either letter case, and at either width."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold()


def is_background(name: str) -> bool:
    return name.strip("_").lower() in ("background", "bg")


def as_path(text: str) -> PurePosixPath:
    """A path from a list or an annotation, which may have been written on Windows."""
    return PurePosixPath(text.strip().strip('"').replace("\\", "/"))


def stem_of(path: PurePath) -> str:
    """Folded, and without the image's own extension in a name such as "a.jpg.png"."""
    stem = PurePath(path.stem)
    return folded(stem.stem if stem.suffix.lower() in IMAGE_SUFFIXES else path.stem)


def words_of(name: str) -> list[str]:
    return re.findall(r"[0-9]+|[^\W0-9_]+", folded(name))


@lru_cache(maxsize=1024)
def identity(name: str) -> tuple[str, ...]:
    """A name's words without those that give a role, so "Train_Masks" has the identity of "train_images"."""
    kept: list[str] = []
    for word in words_of(name):
        role = _ROLE_WORD.fullmatch(word)
        kept += filter(None, role.groups()) if role else [word]
    return tuple(kept)


def numbers_in(name: str) -> tuple[int, ...] | str:
    """A name without digits stands for itself."""
    return tuple(int(digits) for digits in re.findall("[0-9]+", name)) or name


def says_mask(name: str) -> bool:
    return any(_MASK_WORD.fullmatch(word) for word in words_of(name))


def ends_in_mask_number(name: str) -> bool:
    """As "a_mask_2" does."""
    words = words_of(name) if name[-1:].isdigit() or name.endswith(")") else []
    return len(words) > 1 and bool(_MASK_WORD.fullmatch(words[-2]))


def folder_says_mask(path: PurePath) -> bool:
    """The nearest folder that gives a role decides."""
    for name in reversed(path.parent.parts):
        if says_mask(name):
            return True
        if any(_IMAGE_WORD.fullmatch(word) for word in words_of(name)):
            return False
    return False


def split_named(word: str) -> str | None:
    return next((split for split, spellings in _SPLITS.items() if re.fullmatch(spellings, folded(word))), None)


def split_in_name(name: str) -> str | None:
    """For a list or a COCO file, such as "instances_val2017"."""
    splits = {split for word in identity(name) if (split := split_named(word))}
    return splits.pop() if len(splits) == 1 else None


def split_of_folder(path: PurePath) -> str | None:
    """The nearest folder must say nothing else: "val2017" and "test_images" are splits, "test tubes" is not."""
    for name in reversed(path.parent.parts):
        words = [word for word in identity(name) if not word.isdigit()]
        if len(words) == 1 and (split := split_named(words[0])):
            return split
    return None


def sample_name(path: PurePath) -> str:
    """The path without its extension, and without anything that could lead out of a folder."""
    parts = [part for part in (*path.parent.parts, path.stem) if part not in ("..", ".", path.anchor)]
    return unicodedata.normalize("NFC", "/".join(parts).encode(errors="replace").decode())


def name_hash(name: str) -> float:
    """From 0 to 1. It depends on this name alone."""
    return int.from_bytes(hashlib.sha256(folded(name).encode()).digest()[:6]) / 2**48
