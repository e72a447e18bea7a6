"""A sweep's settings from best to worst, by their mean over seeds and folds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean, stdev

from recaffe.workflow.sweeps.noise import CONFIDENCE, Repeat, lead
from recaffe.workflow.sweeps.outcomes import Outcome


@dataclass
class Setting:
    runs: list[Outcome]

    @property
    def title(self) -> str:
        return self.runs[0].title

    @property
    def scores(self) -> dict[Repeat, float]:
        """A job that repeats another exactly, as Optuna's may, is the same training and counts once."""
        return {(run.seed, run.fold): run.score for run in self.runs if run.score is not None}

    @property
    def mean(self) -> float:
        return fmean(self.scores.values() or [0])


class Ranking:
    """Of settings that were scored on the same images."""

    def __init__(self, settings: Sequence[Setting]) -> None:
        self._repeats = {(run.seed, run.fold) for setting in settings for run in setting.runs}
        ordered = sorted(settings, key=lambda setting: -setting.mean)
        self.finished = [setting for setting in ordered if setting.scores.keys() == self._repeats]
        self.unfinished = [setting for setting in ordered if setting.scores.keys() != self._repeats]
        """They cannot win: the runs that they lack may be the hard ones."""

    @property
    def winner(self) -> Setting | None:
        return self.finished[0] if self.finished else None

    def table(self) -> list[str]:
        rows = [("jobs", "val mean IU", "settings")]
        rows += [(_jobs(setting), _score(setting), setting.title) for setting in self.finished]
        rows += [(_jobs(setting), _lack(setting), self._rest(setting)) for setting in self.unfinished]
        left, middle = (max(len(row[column]) for row in rows) for column in (0, 1))
        return [f"{jobs:>{left}}  {score:>{middle}}  {title}".rstrip() for jobs, score, title in rows]

    def verdict(self) -> list[str]:
        """How far the table can be trusted."""
        if not self.winner:
            return ["No setting has a score from each of its jobs, so none is recommended."]
        lines = []
        if len(self._repeats) > 1:
            lines.append(f"Each score is the mean ± the standard deviation over {self._repeats_in_words()}.")
        if self.unfinished:
            lines.append("A setting with a failed job cannot win.")
        if len(self.finished) > 1:
            lines.append(self._about_lead(*self.finished))
        return lines

    def _about_lead(self, winner: Setting, *rivals: Setting) -> str:
        leads = [(rival, lead(winner.scores, rival.scores, winner.runs[0].folds)) for rival in rivals]
        close = [(rival, each) for rival, each in leads if not each.is_clear]
        rival, shown = (close or leads)[0]
        opening = f"The lead over {_name(rival)} is {shown.size:.4f}"
        if shown.margin is None:
            return f"{opening}. With one run each, the noise is unknown. To measure it, add seed=1,2,3."
        opening += f" ({CONFIDENCE:.0%} interval: {shown.size - shown.margin:.4f} to {shown.size + shown.margin:.4f})"
        if not close:
            others = ", as is the lead over every other setting" if len(rivals) > 1 else ""
            return f"{opening}. That is beyond the noise{others}."
        others = f", as is the lead over {len(close) - 1} more" if len(close) > 1 else ""
        return f"{opening}. That is within the noise{others}. More seeds or folds may tell them apart."

    def _repeats_in_words(self) -> str:
        seeds, folds = (len(set(values)) for values in zip(*self._repeats, strict=True))
        return " and ".join(f"{count} {name}" for count, name in [(seeds, "seeds"), (folds, "folds")] if count > 1)

    def _rest(self, setting: Setting) -> str:
        done = f"({setting.mean:.4f} in {len(setting.scores)} of {len(self._repeats)} runs)" if setting.scores else ""
        return f"{setting.title} {done}".strip()


def rankings(outcomes: Iterable[Outcome]) -> list[Ranking]:
    """One for each set of images, since scores on different images say nothing about the settings."""
    settings: dict[object, Setting] = {}
    for outcome in outcomes:
        settings.setdefault((outcome.link, *outcome.overrides), Setting([])).runs.append(outcome)
    by_images: dict[str | None, list[Setting]] = {}
    for setting in settings.values():
        by_images.setdefault(next((run.images for run in setting.runs if run.images), None), []).append(setting)
    if None in by_images and len(by_images) > 1:
        unscored = by_images.pop(None)
        next(reversed(by_images.values())).extend(unscored)
    return [Ranking(each) for each in by_images.values()]


def _score(setting: Setting) -> str:
    scores = setting.scores.values()
    return f"{setting.mean:.4f} ± {stdev(scores):.4f}" if len(scores) > 1 else f"{setting.mean:.4f}"


def _lack(setting: Setting) -> str:
    if any(run.failure for run in setting.runs):
        return "failed"
    return "unfinished" if setting.scores else "-"


def _name(setting: Setting) -> str:
    return setting.title or f"job {_jobs(setting)}"


def _jobs(setting: Setting) -> str:
    """Such as 0,2 or 5-9."""
    numbers = sorted({run.job for run in setting.runs})
    rows = [[number for _, number in row] for _, row in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return ",".join(f"{row[0]}-{row[-1]}" if len(row) > 2 else ",".join(map(str, row)) for row in rows)
