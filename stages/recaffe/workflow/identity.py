"""What decides a training's weights, and so when two requests are for the same training."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from recaffe.data.dataset import Dataset
from recaffe.data.folds import with_fold
from recaffe.formats.files import read_json
from recaffe.formats.prototxt import read_net
from recaffe.segmentation.config import HUB_PREFIX
from recaffe.segmentation.model_folder import DEPLOY, REPORT, WEIGHTS, ModelCard
from recaffe.workflow.config import Config, flattened
from recaffe.workflow.digests import file_digests, folder_digest, value_digest
from recaffe.workflow.job import Job
from recaffe.workflow.pipeline import STAGES

BYSTANDERS = (
    "solver.display",
    "solver.average_loss",
    "solver.snapshot",
    "solver.keep_snapshots",
    "solver.step_seconds",
)
"""The train stage reads them, and they change no weight. `test_interval` does: it offers the models to choose from."""

HARDWARE = ("device", "precision")
DATA, START, CODE, REVISION = "data", "start", "code", "revision"
_IN_WORDS = {
    DATA: "the images or masks",
    START: "the starting weights",
    CODE: "your own code",
    REVISION: "a fault that this recaffe has mended",
}


@dataclass
class Identity:
    settings: dict[str, Any]
    """These must be equal."""
    starts: list[str]
    """Digests of the starting model, of which one must be equal: of its bytes, and of how it was made. Random
    weights differ in their last bits from one processor to the next, so bytes alone would not do."""
    device: str
    precision: str
    automatic: list[str] = field(default_factory=list)
    """Which of those two were left to `auto`."""
    background: dict[str, Any] = field(default_factory=dict)
    """The earlier stages' settings, only for naming what has changed."""

    @classmethod
    def of(cls, job: Job) -> "Identity":
        start = job.input("surgery")
        code, functions = map(job.digests_of("train").get, ("code", "functions"))
        code = value_digest([code, functions]) if functions else code
        identity = cls.from_parts(job.values, job.input("convert"), start, code, job.places.digest_cache)
        if job.is_current("surgery", start):  # Not changed by hand.
            identity.starts.append(making_digest(start, job.config.model.weights, job.digests_of("surgery")))
        return identity

    @classmethod
    def from_parts(cls, values: Mapping[str, Any], dataset: Path, start: Path, code: object, cache: Path) -> "Identity":
        from recaffe.net.hardware import hardware_names
        from recaffe.segmentation.training.loop import hardware_for  # Loads torch.

        read = flattened({key: values[key] for key in STAGES["train"].keys if key in values})
        settings = {key: value for key, value in read.items() if key not in (*BYSTANDERS, *HARDWARE)}
        data = [folder_digest(dataset / split, cache) for split in ("train", "val")]
        if values.get("folds"):  # They are dealt by groups, which the databases do not hold.
            data.append(value_digest(with_fold(Dataset(dataset), values["folds"], values["fold"]).splits["val"].names))
        settings |= {DATA: value_digest(data), CODE: code, REVISION: STAGES["train"].revision}
        background = flattened({key: values[key] for key in ("dataset", "model")})
        return cls(
            settings,
            [value_digest([_description(start), file_digests({WEIGHTS: start / WEIGHTS}, cache)])],
            **hardware_names(*hardware_for(values["device"], values["precision"], Dataset(dataset))),
            automatic=[key for key in HARDWARE if values[key] == "auto"],
            background={
                key: value_digest(value) if len(str(value)) > 200 else value for key, value in background.items()
            },
        )

    @property
    def digest(self) -> str:
        return value_digest([self.settings, self.starts[0], self.device, self.precision])

    def differences(self, wanted: "Identity") -> list[str]:
        """Empty if this training is the one that is wanted.

        `device: auto` takes one from any device, and `precision: auto` one that was left to `auto` anywhere, so that
        a laptop does not train again what a server has. A key that this one predates counts as its default.
        """
        had = flattened(asdict(Config())) | self.settings
        found = [key for key, value in wanted.settings.items() if had.get(key) != value]
        if set(self.starts).isdisjoint(wanted.starts):
            found.append(START)
        if self.device != wanted.device and "device" not in wanted.automatic:
            found.append("device")
        if self.precision != wanted.precision and not all("precision" in each.automatic for each in (self, wanted)):
            found.append("precision")
        return found

    def causes(self, wanted: "Identity") -> list[str]:
        """The differences, as the user made them: by the setting, wherever one is to blame."""
        old, new = ({**each.background, **each.settings, **asdict(each)} for each in (self, wanted))
        keys = self.differences(wanted)
        for effect, section in (DATA, "dataset."), (START, "model."):
            if effect in keys:
                edited = [key for key in wanted.background if key.startswith(section) and old.get(key) != new[key]]
                edited = [section + "name"] if section + "name" in edited else edited
                follows = effect == START and not {DATA, "seed"}.isdisjoint(self.differences(wanted))
                keys = [key for key in keys if key != effect or not (edited or follows)] + edited
        return [_IN_WORDS.get(key) or f"{key} (it had {old.get(key)})" for key in keys]

    def answering(self, wanted: "Identity") -> "Identity":
        """This training, known from now on by the names that it has been asked for, too."""
        starts, automatic = (
            list(dict.fromkeys(names)) for names in (self.starts + wanted.starts, self.automatic + wanted.automatic)
        )
        return replace(self, starts=starts, automatic=automatic, background=wanted.background)


def making_digest(start: Path, weights: str | None, digests: Mapping[str, object]) -> str:
    """Of how the surgery stage made a starting model, given that stage's digests."""
    given = {kind: digests.get(kind) for kind in ("revision", "code", "weights")}
    address = weights if str(weights).startswith(HUB_PREFIX) else None
    return value_digest([_description(start), read_json(start / REPORT), given, address])


def _description(start: Path) -> list[object]:
    """All of a model but its weights and the names that people give it and its classes."""
    net, card = read_net(start / DEPLOY), ModelCard.read(start)
    net.ClearField("name")
    bands = [asdict(card.bands)] if card.bands else []
    scale = [card.downscale] if card.downscale > 1 else []
    return [net.SerializeToString(deterministic=True).hex(), card.mean, card.size_multiple, *bands, *scale]
