"""Telling the stage scripts of release 0.1.0, which import our internals, from later ones."""

from pathlib import Path

_SIGN = b"from recaffe.workflow.command import "

UPGRADE = "This workspace is from an earlier recaffe. Run `recaffe upgrade` in it."


def complaint(script: Path) -> str | None:
    if script.parent.name != "stages" or not script.is_file() or _SIGN not in script.read_bytes():
        return None
    if not script.with_name(f"{script.name}.new").exists():
        return UPGRADE
    name = f"stages/{script.name}"
    return f"{name} is from an earlier recaffe. Make your edits in {name}.new, from `recaffe upgrade`, and rename that."
