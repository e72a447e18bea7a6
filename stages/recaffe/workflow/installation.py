"""Which recaffe this is, and a wheel of it, from which a colleague can install the very same."""

import base64
import hashlib
import io
import json
import re
import zipfile
from functools import cache
from importlib import metadata
from pathlib import Path

from recaffe.workflow.digests import text_digest, value_digest
from recaffe.workflow.pipeline import STAGES

PACKAGE = Path(__file__).parents[1]

PARAMS = "params.yaml"
"""Written once, for the user to change."""

TEMPLATE = (
    ".dvc/.gitignore",
    ".dvc/plots",
    ".dvcignore",
    ".gitignore",
    "conf",
    "dvc.yaml",
    PARAMS,
    *(f"stages/{stage}.py" for stage in ("configure", *STAGES)),
)
"""What a new workspace gets. pyproject.toml puts the same list into the wheel."""

_PACKAGED = "workflow/template"
_WHEEL_FACTS = "Wheel-Version: 1.0\nGenerator: recaffe\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def template_root() -> Path:
    """A wheel has the template in the package; a checkout has it around the package."""
    return PACKAGE / _PACKAGED if (PACKAGE / _PACKAGED).is_dir() else PACKAGE.parents[1]


def template() -> dict[str, bytes]:
    """Each file's content, by its path."""
    root = template_root()
    paths = [path for name in TEMPLATE for path in (root / name, *sorted((root / name).rglob("[!.]*")))]
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths if path.is_file()}


@cache
def installed() -> dict[str, str]:
    """`build` is a digest of the package's code, since a version number stays the same between releases."""
    distribution = metadata.distribution("recaffe")
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    commit = origin.get("vcs_info", {}).get("commit_id")
    source = origin.get("url", "a package index")
    files = _package_files() | template()
    return {
        "recaffe": distribution.version.partition("+")[0],
        "build": value_digest({name: text_digest(content) for name, content in files.items() if name != PARAMS}),
        "installed_from": f"git+{source}@{commit}" if commit else source,
        "torch": metadata.version("torch"),
    }


def wheel() -> tuple[str, bytes]:
    """Its file name and content. The build is part of its version, so that pip takes it for another than the last."""
    distribution = metadata.distribution("recaffe")
    version = "{recaffe}+b{build}".format(**installed())
    facts = f"recaffe-{version}.dist-info"
    files = {f"recaffe/{name}": content for name, content in _package_files().items()}
    files |= {f"recaffe/{_PACKAGED}/{name}": content for name, content in template().items()}
    for name in "METADATA", "entry_points.txt", "licenses/LICENSE":
        text = re.sub(r"(?m)^Version: .*", f"Version: {version}", distribution.read_text(name) or "", count=1)
        files[f"{facts}/{name}"] = text.encode()
    files[f"{facts}/WHEEL"] = _WHEEL_FACTS.encode()
    record = [f"{name},sha256={_record_hash(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{facts}/RECORD"] = "".join([*record, f"{facts}/RECORD,,\n"]).encode()

    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, content in files.items():
            zipped.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # Dated 1980, so always the same.
    return f"recaffe-{version}-py3-none-any.whl", archive.getvalue()


def _package_files() -> dict[str, bytes]:
    names = sorted(path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("[!.]*") if path.is_file())
    return {name: (PACKAGE / name).read_bytes() for name in names if not re.search(f"__pycache__|^{_PACKAGED}/", name)}


def _record_hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
