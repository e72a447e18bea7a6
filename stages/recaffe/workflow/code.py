"""The user's own code in a stage, read from the script and its imports without running any of it."""

import ast
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from recaffe.errors import ConfigError, FormatError
from recaffe.formats.files import PathLike, read_bytes
from recaffe.segmentation.config import file_and_name
from recaffe.workflow.digests import text_digest, value_digest
from recaffe.workflow.places import Places

_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def code_digest(script: Path, as_written: Mapping[str, str], root: Path | None = None) -> str | None:
    """None for a script that does what it did when recaffe wrote it. `as_written` has those digests by path."""
    root, digests = root or script.parents[1], {}
    for path in code_files(script, root):
        name, content = path.relative_to(root).as_posix(), read_bytes(path)
        digest = meaning_digest(content, path) if path.suffix == ".py" else text_digest(content)
        if digest != as_written.get(name):
            digests[name] = digest
    return value_digest(digests) if digests else None


def functions_digest(addresses: Mapping[str, str], places: Places) -> str:
    """Of the files that those keys of the config name, with all that they use."""
    return value_digest({key: code_digest(path, {}, root) for key, path, root in _function_files(addresses, places)})


def forget_modules(addresses: Mapping[str, str], places: Places) -> None:
    """An earlier job of this process may have imported the functions' modules, before an edit."""
    files = {str(file) for _, path, root in _function_files(addresses, places) for file in code_files(path, root)}
    for name, module in list(sys.modules.items()) if files else ():
        if getattr(module, "__dict__", {}).get("__file__") in files and name != "__main__":
            del sys.modules[name]


def _function_files(addresses: Mapping[str, str], places: Places) -> Iterator[tuple[str, Path, Path]]:
    """Each key with its file, and the workspace that holds it."""
    for key, address in addresses.items():
        path = Path(os.path.normpath(file_and_name(key, address)[0]))
        root = next(filter(path.is_relative_to, (places.root, places.project)), None)
        if not (root and path.is_file()):
            raise ConfigError(f"{key} names {path}, which is no file in the workspace. Put it in stages/.")
        yield key, path, root


def meaning_digest(source: bytes, path: PathLike) -> str:
    """The same whatever the comments, docstrings and layout, and whichever Python reads it."""
    return value_digest(_plain(_parsed(source, path)))


def code_files(script: Path, root: Path) -> set[Path]:
    """The script, the workspace's modules that it imports, and the data files beside those that they name.

    The library is no part of it, even where it lies in the workspace: like torch, it is the environment.
    """
    found, waiting = set(), [script]
    while waiting:
        path = waiting.pop()
        if path in found or not path.is_relative_to(root):
            continue
        found.add(path)
        for node in ast.walk(_parsed(read_bytes(path), path)):
            for module, level in _imported(node):
                if level or module.partition(".")[0] != "recaffe":
                    folders = path.parents[level - 1 : level] if level else [script.parent, root / "stages", root]
                    waiting += [file for folder in folders for file in _module_files(module, folder)]
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and path.parent != root:
                found.update(_data_files(node.value, path.parent, root))
    return found


def _parsed(source: bytes, path: PathLike) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise FormatError(f"{path}: {error}. Correct the code.") from None


def _plain(node: object) -> object:
    """`ast.dump` shows the empty fields that each Python adds, so it differs from one to the next."""
    if isinstance(node, list):
        return [_plain(item) for item in node]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {name: value for name, value in ast.iter_fields(node) if value is not None and value != []}
    if isinstance(node, _DOCUMENTED) and ast.get_docstring(node) is not None:
        fields["body"] = node.body[1:]
    return [type(node).__name__, {name: _plain(value) for name, value in fields.items() if value != []}]


def _imported(node: ast.AST) -> list[tuple[str, int]]:
    """Modules, each with its number of leading dots. `from a import b` gives `a.b`, since b may be a module."""
    match node:
        case ast.Import(names):
            return [(alias.name, 0) for alias in names]
        case ast.ImportFrom(module, names, level):
            return [(f"{module}.{alias.name}" if module else alias.name, level) for alias in names]
        case ast.Call(function, [ast.Constant(str(name)), *_]) if ast.unparse(function).endswith("import_module"):
            return [(name.lstrip("."), len(name) - len(name.lstrip(".")))]
    return []


def _module_files(module: str, folder: Path) -> Iterator[Path]:
    """What importing `module` from that folder runs: each package's __init__ on the way, then the module."""
    for part in module.split("."):
        yield from filter(Path.is_file, [folder / "__init__.py", folder / f"{part}.py"])
        folder /= part
    yield from filter(Path.is_file, [folder / "__init__.py"])


def _data_files(text: str, folder: Path, root: Path) -> list[Path]:
    """The text may be the file's name or its path, from the module's folder or from the workspace."""
    if not text or len(text) > 200 or not text.isprintable() or text.endswith(".py") or ".." in Path(text).parts:
        return []
    return [path for path in (folder / text, root / text) if path.is_relative_to(folder) and path.is_file()]
