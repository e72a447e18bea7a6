"""The files that describe a whole output folder: the table, and the COCO polygons."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from recaffe.errors import RecaffeError
from recaffe.formats.tables import write_table
from recaffe.segmentation.prediction.coco import Outlined, write_coco
from recaffe.segmentation.prediction.records import Record, Records

TABLE, COCO = "predictions.csv", "polygons.json"


@contextmanager
def summarising(records: Records, polygons: bool) -> Iterator[None]:
    """Around predicting. The summaries are away meanwhile, so that a killed run leaves none that is wrong.

    However the block ends, they then cover all that the folder holds, from earlier runs too.
    """
    for name in TABLE, COCO:
        records.withdraw(records.out / name)
    try:
        yield
    except BaseException:
        with suppress(RecaffeError):  # The first error says more.
            _summarise(records, polygons)
        raise
    _summarise(records, polygons)


def _summarise(records: Records, polygons: bool) -> None:
    current, coco = records.current(), records.out / COCO
    if current:
        with records.writing(records.out / TABLE) as partial:
            write_table(partial, _rows(current))
    outlined = [
        Outlined(record.image, record.size, record.classes, records.outlines_of(records.out / record.prediction))
        for record in current
        if record.has_outlines
    ]
    if outlined and (polygons or not coco.exists()):  # Only a run that asks for polygons minds a user's file there.
        with records.writing(coco) as partial:
            write_coco(partial, outlined)


def _rows(records: list[Record]) -> list[dict[str, object]]:
    """The least sure first, and those without data last."""
    has_stacks = any(record.pages[1:] for record in records)
    pages = [(record, number, tally) for record in records for number, tally in enumerate(record.pages)]
    pages.sort(key=lambda page: math.inf if math.isnan(sureness := page[2].mean_confidence) else sureness)
    return [
        {
            "image": record.image,
            **({"page": number if record.pages[1:] else None} if has_stacks else {}),
            **tally.columns(record.classes),
        }
        for record, number, tally in pages
    ]
