"""`make settings`: writes docs/settings.md from the config's dataclasses and the docstrings of their fields."""

import ast
import inspect
import json
from dataclasses import fields, is_dataclass
from itertools import pairwise
from pathlib import Path

from recaffe.workflow.config import Config

PAGE = Path(__file__).parents[1] / "docs/settings.md"
HEAD = """\
# Settings

To change a setting, put it under `overrides` in `params.yaml`, and run `dvc repro`:

```yaml
overrides: {solver: {base_lr: 0.0003}, seed: 2}
```

For one run or a [sweep](experiments.md#sweep), give it on the command line:
`python stages/train.py solver.base_lr=0.0003`.

The defaults below hold where the presets in `conf/` say nothing; `resolved.yaml` shows the values of your last run.
A setting that would do nothing, such as `model.stride` on `tiny`, is an error.
"""


def descriptions(section):
    found = {}
    for kind in filter(is_dataclass, type(section).__mro__):
        for first, second in pairwise(ast.parse(inspect.getsource(kind)).body[0].body):
            if isinstance(first, ast.AnnAssign) and isinstance(second, ast.Expr):
                found[first.target.id] = " ".join(second.value.value.split())
    return found


def tables(section, path=()):
    described, values = descriptions(section), {each.name: getattr(section, each.name) for each in fields(section)}
    prefix, inner = "".join(f"{name}." for name in path), [name for name in values if is_dataclass(values[name])]
    yield f"## `{prefix[:-1]}`\n" if path else "## General\n"
    yield "| Key | Default | Meaning |\n|---|---|---|"
    for name, value in values.items():
        if name not in inner:
            yield f"| `{prefix}{name}` | `{json.dumps(value)}` | {described[name]} |"
    yield ""
    for name in sorted(inner):
        yield from tables(values[name], (*path, name))


def text():
    return "\n".join([HEAD, *tables(Config())])


if __name__ == "__main__":
    PAGE.write_text(text())
