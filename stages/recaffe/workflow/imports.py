"""Which of the library's files a stage runs, read from the import statements without running any of them."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from recaffe.errors import FormatError
from recaffe.workflow.digests import value_digest

LIBRARY = Path(__file__).parents[1]


def code_digest(script: Path, library: Path = LIBRARY) -> str:
    digests = {}
    for path in code_files(script, library):
        name = path.relative_to(library.parent if path.is_relative_to(library) else script.parent)
        content = path.read_bytes().replace(b"\r\n", b"\n")  # Git may check text out with either line end.
        digests[name.as_posix()] = hashlib.sha256(content).hexdigest()
    return value_digest(digests)


def code_files(script: Path, library: Path = LIBRARY) -> set[Path]:
    """The script, what it imports from the library or from its own folder, and the data files that those name.

    Two things are left out. `workflow` decides whether and where a stage runs, never what it computes; and the
    package's own __init__ only offers the pycaffe names.
    """
    found, waiting = set(), [script]
    while waiting:
        path = waiting.pop()
        if path in found or path.is_relative_to(library / "workflow") or path == library / "__init__.py":
            continue
        found.add(path)
        source = path.read_bytes()
        try:
            modules = _imported_modules(source)
        except SyntaxError as error:
            raise FormatError(f"{path}:{error.lineno}: {error.msg}. Correct the code.") from None
        for module in modules:
            folder = library.parent if module.partition(".")[0] == library.name else script.parent
            waiting += _module_files(module, folder)
        if path.is_relative_to(library):
            found.update(_named_data_files(path.parent, source))
    return found


@cache
def _imported_modules(source: bytes) -> frozenset[str]:
    """With `a.b` for `from a import b`, since b may be a module."""
    modules: set[str] = set()
    waiting: list[ast.AST] = [ast.parse(source)]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            modules.update(f"{node.module}.{alias.name}" for alias in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")):
            waiting += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
    return frozenset(modules)


def _module_files(module: str, folder: Path) -> Iterator[Path]:
    """What importing `module` runs: each package's __init__ on the way, then the module."""
    for part in module.split("."):
        file, folder = folder / f"{part}.py", folder / part
        if (folder / "__init__.py").is_file():
            yield folder / "__init__.py"
        elif file.is_file():
            yield file
        if not folder.is_dir():
            return


def _named_data_files(folder: Path, source: bytes) -> list[Path]:
    data_files = [path for path in folder.iterdir() if path.suffix not in (".py", "")]
    return [path for path in data_files if f'"{path.name}"'.encode() in source]
