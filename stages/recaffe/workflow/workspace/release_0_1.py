"""The migration of what release 0.1.0 left in a workspace. Nothing else in the library knows its ways."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from omegaconf import OmegaConf

from recaffe.errors import FormatError, RecaffeError
from recaffe.formats.files import read_bytes, read_json, read_text, write_bytes
from recaffe.segmentation.model_folder import CHECKPOINTS, WEIGHTS
from recaffe.workflow import config
from recaffe.workflow.code import code_digest
from recaffe.workflow.digests import file_digests, folder_digest, text_digest, value_digest
from recaffe.workflow.identity import CODE, REVISION, Identity, making_digest
from recaffe.workflow.installation import template
from recaffe.workflow.places import LOCAL, Places, shown
from recaffe.workflow.resolved import RESOLVED
from recaffe.workflow.tracking.outbox import Cover, Outbox, RunName, now, outboxes_folder, unique_name
from recaffe.workflow.tracking.store import chosen_server
from recaffe.workflow.trainings import RECORD, Training, Trainings
from recaffe.workflow.workspace.manifest import Manifest

Values = dict[str, Any]


class Making(NamedTuple):
    """What a training was made from."""

    values: Values
    """A config with its digests."""
    dataset: Path
    start: Path
    made_start: bool
    """Whether the starting model came from that very config. The training shows only its own keys."""


def manifest() -> Manifest:
    return Manifest(**_facts()["manifest"])


def mend_ignores(root: Path, old: Manifest) -> Iterator[str]:
    """Its rule for data/ makes DVC delete images, so that one cannot wait in an edited file for the user to merge."""
    path = root / ".gitignore"
    text = read_bytes(path) if path.exists() else b""
    if text_digest(text) != old.files.get(path.name) and re.search(rb"(?m)^/data/\*\s*$", text):
        rules = b"".join(re.findall(rb"(?m)^!?/(?:data/|%b).*\n" % LOCAL.encode(), template()[path.name]))
        text = re.sub(rb"(?m)^!/data/\*\.dvc[ \r]*\n?", b"", text)
        write_bytes(path, re.sub(rb"(?m)^/data/\*[ \r]*$\n?", lambda _: rules, text))
        yield "In .gitignore, replaced only the rule /data/*, which hid your data from DVC and could not wait."


def restore_model(root: Path) -> None:
    """An interrupted `dvc repro` leaves the last finished model only in DVC's cache, if anywhere."""
    if (root / "dvc.lock").exists() and not (root / "artifacts" / "train").exists():
        subprocess.run([sys.executable, "-m", "dvc", "checkout", "train"], cwd=root, capture_output=True, check=False)


def adopt_work(places: Places) -> Iterator[str]:
    """Gives its trainings, finished or not, an identity. The finished ones also stay where they are."""
    trainings = Trainings(places)
    finished = [
        folder
        for folder in _outputs(places, "train")
        if (folder / WEIGHTS).is_file() and not Training.read(folder) and not trainings.has_weights(folder / WEIGHTS)
    ]
    unfinished = sorted(places.scratch.glob("train-*.unfinished"))
    makings = _makings(places) if finished or unfinished else {}

    for folder in finished:
        stamp = _stamp(folder)
        making = makings.get(stamp["fingerprint"]) if _is_unchanged(places, folder) else None
        training = Training(folder, _identity(places, making), _run(folder))
        training.files = file_digests(training.contents(), places.digest_cache)
        trainings.keep(training)
        unknown = "" if making else " Its settings or its inputs are gone, so no run will reuse it."
        yield f"Kept the model in {shown(folder)}.{unknown}"

    for folder in unfinished:
        fingerprint = folder.stem.removeprefix("train-")
        if not any(folder.glob("*.solverstate")):
            continue
        if fingerprint not in makings:
            yield (
                f"The settings of the unfinished training in {shown(folder)} are not recorded here. "
                "To resume it, put them in params.yaml, and run `recaffe upgrade` again."
            )
            continue
        identity = _identity(places, makings[fingerprint])
        if not any(each.files and not each.identity.differences(identity) for each in trainings):
            training = Training(trainings.folder / identity.digest, identity, _run(folder))
            if not (training.folder / CHECKPOINTS).exists():
                training.save()
                with places.locked(f"train-{fingerprint}"):
                    shutil.move(folder, training.folder / CHECKPOINTS)
                yield f"Moved an unfinished training to {shown(training.folder)}, from where its command resumes."
    _end_killed_runs(places)


def _makings(places: Places) -> dict[str, Making]:
    """By the fingerprint that 0.1.0 gave their training. It kept no more of one than that, so all are tried."""
    datasets, means, starts = (
        {_stamp(folder)["content"]: folder for folder in _outputs(places, stage) if _is_unchanged(places, folder)}
        for stage in ("convert", "mean", "surgery")
    )
    makings: dict[str, Making] = {}
    for values, (data, dataset), (net, start) in product(_configs(places), datasets.items(), starts.items()):
        of_surgery = [_fingerprint("surgery", values, convert=data, mean=mean) for mean in means]
        making = Making(values, dataset, start, made_start=_stamp(start)["fingerprint"] in of_surgery)
        fingerprint = _fingerprint("train", values, convert=data, surgery=net)
        if making.made_start or fingerprint not in makings:
            makings[fingerprint] = making
    return makings


def _fingerprint(stage: str, values: Values, **inputs: str) -> str:
    read = {
        key: {name: values[key].get(name) for name in names} if names else values[key]
        for key, names in _facts()["keys"][stage].items()
    }
    return value_digest([read, values["digests"][stage], inputs])


def _configs(places: Places) -> Iterator[Values]:
    """Of the MLflow runs, of DVC's records, and of params.yaml as it is now."""
    for path in *places.root.glob(f"mlruns/*/artifacts/{RESOLVED}"), places.root / RESOLVED:
        if "train" in (values := _yaml(path)).get("digests", {}):
            yield values
    if locked := _locked_config(places):
        yield locked
    with suppress(RecaffeError):
        yield asdict(config.typed(config.compose(places.root))) | {"digests": _facts()["digests"]}


def _locked_config(places: Places) -> Values:
    stages = _yaml(places.root / "dvc.lock").get("stages", {}).values()
    values = {key: value for stage in stages for key, value in stage.get("params", {}).get(RESOLVED, {}).items()}
    digests = {stage: values.get(f"digests.{stage}") for stage in ("surgery", "train")}
    return values | {"digests": digests} if all(digests.values()) else {}


def _identity(places: Places, making: Making | None) -> Identity:
    """0.1.0 did not record what `auto` became, so it counts as what it is on this machine."""
    if making is None:
        return Identity({CODE: "unknown"}, [], "unknown", "unknown")
    values, dataset, start, made_start = making
    code = None if _is_stock(places, values["digests"]["train"]) else values["digests"]["train"]["code"]
    identity = Identity.from_parts(values | {"device": "auto"}, dataset, start, code, places.digest_cache)
    identity.settings[REVISION] = 1
    if made_start and values["digests"]["surgery"] == _facts()["digests"]["surgery"]:  # From no file of the user's.
        identity.starts.append(making_digest(start, values["model"]["weights"], {"revision": 1}))
    if values["device"] != "auto":
        identity.device = values["device"].partition(":")[0]
        identity.automatic.remove("device")
    return identity


def _is_stock(places: Places, digests: Values) -> bool:
    """Its digest of the code took in every comment, of the script and of the library."""
    if digests == _facts()["digests"]["train"]:
        return True
    latest = (_yaml(places.root / RESOLVED) or _locked_config(places)).get("digests", {}).get("train")
    return digests == latest and code_digest(places.root / "stages" / "train.py", manifest().scripts) is None


def _end_killed_runs(places: Places) -> None:
    """It left a note for each MLflow run that it had yet to end."""
    for note in sorted(places.scratch.glob("mlflow/*.status")):
        cover = Cover(RunName(note.stem, note.stem), "", chosen_server(), places.project.name, now(), is_open=True)
        cover.status = read_text(note) or cover.status
        Outbox(outboxes_folder(places.project) / unique_name()).write_cover(cover)
        note.unlink()
    for note in places.scratch.glob("sweep-*.json"):  # Of an unfinished sweep, whose trainings are found without it.
        if not isinstance(read_json(note).get("run"), dict):
            note.unlink()


def _outputs(places: Places, stage: str) -> list[Path]:
    """DVC's, those that jobs shared, and the jobs' own."""
    patterns = f"{stage}-*.stamp", f"runs/*/{stage}.stamp", f"runs/*/*/{stage}.stamp"
    stamps = [places.artifacts / f"{stage}.stamp", *(path for each in patterns for path in places.scratch.glob(each))]
    return [stamp.with_suffix("") for stamp in stamps if stamp.with_suffix("").is_dir()]


def _stamp(folder: Path) -> Values:
    with suppress(FormatError):
        return read_json(folder.with_suffix(".stamp"))
    return {"fingerprint": None, "content": None}


def _is_unchanged(places: Places, folder: Path) -> bool:
    return _stamp(folder)["content"] == folder_digest(folder, places.digest_cache)


def _run(folder: Path) -> RunName:
    with suppress(FormatError):
        if run_id := read_json(folder / RECORD).get("mlflow_run"):
            return RunName(run_id, run_id)
    return RunName.new()


def _yaml(path: Path) -> Values:
    with suppress(RecaffeError), config.explained():
        return config.plain(OmegaConf.create(read_text(path)))  # type: ignore[arg-type]
    return {}


@cache
def _facts() -> Values:
    """The digests of its files and of its stages' code, and the keys that they read."""
    return read_json(Path(__file__).with_suffix(".json"))
