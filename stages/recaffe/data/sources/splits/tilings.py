"""Names such as `austin_2_0`, whose last two numbers are a tile's row and column only if they fill a grid."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise

_CELL = re.compile(r"(|.*[-_. /])(\d{1,6})[-_](\d{1,6})(\D*)")
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d[-_. /]$")

Cell = tuple[int, int]


def tiled_scenes(names: Sequence[str]) -> list[str | None]:
    """The scene that each name is a tile of."""
    cells: dict[str, set[Cell]] = defaultdict(set)
    matches = [_CELL.fullmatch(name) for name in names]
    for match in filter(None, matches):
        cells[match[1]].add((int(match[2]), int(match[3])))
    # A month and a day are never 0.
    cells = {scene: own for scene, own in cells.items() if not (_YEAR.search(scene) and min(map(min, own)))}
    scenes = {scene for scene, own in cells.items() if _is_grid(own)}
    if 2 * len(scenes) >= len(cells):  # The others have then lost their empty tiles.
        scenes = set(cells)
    return [match[1] if match and match[1] in scenes else None for match in matches]


def _is_grid(cells: Collection[Cell]) -> bool:
    rows, columns = (sorted(set(numbers)) for numbers in zip(*cells, strict=True))
    return len(cells) == len(rows) * len(columns) and _is_axis(rows) and _is_axis(columns)


def _is_axis(numbers: list[int]) -> bool:
    """Counts or pixels from the start, in even steps. The last tile may have been moved back to fit."""
    steps = [after - before for before, after in pairwise(numbers)]
    return bool(steps) and numbers[0] <= 1 and len(set(steps[:-1])) <= 1 and steps[-1] <= steps[0]
