"""What a sweep says at its end, on the terminal and in its own MLflow run."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from recaffe.workflow.job import Builder
from recaffe.workflow.places import Places, shown
from recaffe.workflow.sweeps.ranking import Ranking
from recaffe.workflow.sweeps.winners import Adoption, adoption
from recaffe.workflow.tracking.tracker import MlflowTracker

ROWS_IN_DESCRIPTION = 10
_APART = "These jobs were scored on different images, so their scores do not compare. Each set is ranked by itself."


def show_tables(rankings: Sequence[Ranking], folder: Path) -> None:
    """For a sweep that recommends nothing: it was cut short, or its stage has no score."""
    for ranking in rankings:
        print("", *ranking.table(), sep="\n")
    if rankings:
        print(f"\n{_about_outputs(folder)}")


def conclude(rankings: Sequence[Ranking], folder: Path, places: Places, builder: Builder, run: MlflowTracker) -> None:
    adoptions = [adoption(each.winner, places, builder) if each.winner else None for each in rankings]
    text = _text(rankings, adoptions)
    print(f"\n{_about_outputs(folder)}\n\n{text}")

    run.log_text("ranking.txt", f"{text}\n")
    # Indented, so that Markdown takes none of it for markup.
    run.tag_at_end({"mlflow.note.content": textwrap.indent(_text(rankings, adoptions, ROWS_IN_DESCRIPTION), "    ")})
    if len(rankings) == 1 and (winner := rankings[0].winner) and (adopting := adoptions[0]):
        run.log_metrics({"best/val/mean_iu": winner.mean}, 0)
        tags = {"best": winner.title, "adopt": adopting.command}
        run.tag_at_end({key: value for key, value in tags.items() if value})


def _text(rankings: Sequence[Ranking], adoptions: Sequence[Adoption | None], most_rows: int | None = None) -> str:
    paragraphs = [[_APART]] if len(rankings) > 1 else []
    for ranking, adopting in zip(rankings, adoptions, strict=True):
        header, *rows = ranking.table()
        if most_rows and len(rows) > most_rows:
            rows[most_rows:] = [f"... and {len(rows) - most_rows} more, in the artifact ranking.txt"]
        advice = ranking.verdict()
        if adopting:
            advice += [adopting.advice, *([f"  {adopting.command}"] if adopting.command else [])]
        paragraphs += [[header, *rows], advice]
    return "\n\n".join("\n".join(lines) for lines in paragraphs)


def _about_outputs(folder: Path) -> str:
    return f"The outputs, by job number, are in {shown(folder)}"
