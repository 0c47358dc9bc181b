"""Finds the files of litepick that a module depends on, by parsing its source and without importing it.

Every import statement counts, including one inside a function. A module that also uses files in another way (it
imports them by name, runs them as scripts or reads them as data) lists them in a top-level constant:

    ALSO_DEPENDS_ON = ("templates/*", "child/*.py")

Each entry is a glob pattern, relative to the module's folder. The imports of the Python files that match count too.
"""

import ast
import functools
import hashlib
import importlib.util
import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from litepick.core import layout
from litepick.core.files import is_litter, write_atomically

PACKAGE = Path(__file__).parents[1]

_DECLARATION = "ALSO_DEPENDS_ON"
# Parsing the whole package takes longer than all the rest of an unchanged run, so the results are kept between runs.
_CACHE_FILE = layout.STATE / "imports.json"


class _Dependencies(NamedTuple):
    """What one source file says that it depends on."""

    source_hash: str
    modules: list[str]  # relative to the package; the last part of a name may be a function or a class
    patterns: list[str]


def files_needed_by(module: str, without: Collection[str] = ()) -> set[Path]:
    """Returns the source and data files that `module` depends on, directly or through other modules.

    Module names are relative to the package, such as `stages.check`. The modules in `without` are left out, and so is
    everything that is reached only through them.
    """
    left_out = {_file_of(name) for name in without}
    needed: set[Path] = set()
    waiting = {_file_of(module), *_files_run_by_importing(module)}
    while waiting:
        needed |= waiting
        waiting = {other for file in waiting for other in _direct_dependencies(file)} - needed - left_out
    return needed


@functools.cache
def content_hash(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def save_cache() -> None:
    """Stores what has been parsed so far in the project, for the next run."""
    content = json.dumps({_parser_version(): _cache()}).encode()
    if not _CACHE_FILE.is_file() or _CACHE_FILE.read_bytes() != content:
        write_atomically(_CACHE_FILE, content)


@functools.cache
def _cache() -> dict[str, _Dependencies]:
    """Maps each file's path to its dependencies. A missing or damaged cache counts as empty."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        stored = json.loads(_CACHE_FILE.read_bytes())[_parser_version()]
        return {name: _Dependencies(*entry) for name, entry in stored.items()}
    return {}


def _parser_version() -> str:
    return content_hash(Path(__file__))


def _file_of(module: str) -> Path:
    """Raises for a name that is no module, since a misspelled name would otherwise give a hash that never changes."""
    if (file := _find(module)) is None:
        raise ModuleNotFoundError(f"litepick has no module {module!r}.")
    return file


@functools.cache
def _find(module: str) -> Path | None:
    parent = module.rpartition(".")[0]
    if parent and (parent_file := _find(parent)) and parent_file.name != "__init__.py":
        return None  # a function or a class of the module `parent`
    place = module.replace(".", "/")
    return next(filter(Path.is_file, (PACKAGE / f"{place}.py", PACKAGE / f"{place}/__init__.py")), None)


@functools.cache
def _files_run_by_importing(name: str) -> frozenset[Path]:
    """Returns the module's own file, and the `__init__.py` of each package above it.

    The top package is left out. It holds only the public API, whose functions import nearly everything.
    """
    parent = name.rpartition(".")[0]
    files = _files_run_by_importing(parent) if parent else frozenset()
    return files | {file} if (file := _find(name)) else files


@functools.cache
def _direct_dependencies(file: Path) -> set[Path]:
    if file.suffix != ".py":
        return set()
    entry = _cache().get(str(file))
    if entry is None or entry.source_hash != content_hash(file):
        entry = _cache()[str(file)] = _parse(file)
    imported = set[Path]().union(*map(_files_run_by_importing, entry.modules))
    return imported | {other for pattern in entry.patterns for other in _files_matching(pattern, file)}


def _files_matching(pattern: str, declared_in: Path) -> list[Path]:
    """Leaves out hidden files and caches, which differ between two installs of the same code."""
    matches = (file for file in declared_in.parent.glob(pattern) if file.is_file())
    files = [file for file in matches if not file.name.startswith(".") and not is_litter(file.as_posix())]
    if not files:
        raise ImportError(f"{declared_in} lists {pattern!r} in {_DECLARATION}, but no file matches that pattern.")
    return files


def _parse(file: Path) -> _Dependencies:
    tree = ast.parse(file.read_bytes(), file)
    package = ".".join(["litepick", *file.parent.relative_to(PACKAGE).parts])
    names = {name for name in _imported_names(tree, package) if name.startswith("litepick.")}
    modules = sorted(name.removeprefix("litepick.") for name in names)
    return _Dependencies(content_hash(file), modules, _declared_patterns(tree))


def _imported_names(parent: ast.AST, package: str) -> Iterator[str]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif not isinstance(node, ast.expr):  # most nodes are in expressions, which cannot hold an import
            yield from _imported_names(node, package)


def _declared_patterns(tree: ast.Module) -> list[str]:
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                if name == _DECLARATION:
                    return list(ast.literal_eval(value))
    return []
