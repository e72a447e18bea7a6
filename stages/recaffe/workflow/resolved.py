"""resolved.yaml: every value and digest that DVC's stages depend on."""

from collections.abc import Mapping
from typing import Any

import yaml

from recaffe.errors import ConfigError
from recaffe.formats.files import read_text
from recaffe.workflow.config import COMMAND_LINE_KEYS, flattened
from recaffe.workflow.pipeline import STAGES
from recaffe.workflow.places import Places

RESOLVED = "resolved.yaml"
HEADER = "# Written by stages/configure.py. To change a value, edit params.yaml.\n"

Digests = dict[str, str | int]


def resolved_text(values: Mapping[str, Any], digests: Mapping[str, Digests]) -> str:
    kept = {key: value for key, value in values.items() if key not in COMMAND_LINE_KEYS}
    return HEADER + yaml.safe_dump({**kept, "digests": digests}, sort_keys=False, allow_unicode=True)


def read_resolved(places: Places) -> dict[str, Any]:
    """Empty before `configure` has run."""
    path = places.root / RESOLVED
    try:
        resolved = yaml.safe_load(read_text(path)) if path.exists() else None
    except yaml.YAMLError:
        resolved = "damaged"
    if not isinstance(resolved, dict | None):
        raise ConfigError(f"{path} is damaged, perhaps by a merge. Take either side's with `git checkout`.")
    return resolved or {}


def changes_since(places: Places, stage: str, values: Mapping[str, Any], digests: Digests) -> list[str]:
    """Of what the stage reads, all that resolved.yaml has otherwise."""
    resolved = read_resolved(places)
    old, new = (flattened({key: each.get(key) for key in STAGES[stage].keys}) for each in (resolved, values))
    old_digests = resolved.get("digests", {}).get(stage, {})
    changed = [key for key in new if old.get(key) != new[key]]
    kinds = [kind for kind in old_digests | digests if old_digests.get(kind) != digests.get(kind)]
    return changed + ["recaffe" if kind == "revision" else f"the {kind}" for kind in kinds]
