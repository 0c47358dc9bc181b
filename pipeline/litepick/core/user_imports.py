"""Finds the user's own Python files that a file imports, directly or indirectly, without running them."""

import ast
import functools
import importlib.util
import os
import site
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from litepick.core.git import repository_around, unignored_files

_IMPORTING_CALLS = {"import_module", "__import__", "run_module"}
_FILE_LOADING_CALLS = {"spec_from_file_location", "SourceFileLoader", "run_path", "exec"}
_PARENT_FOLDERS_SEARCHED = 3


def code_needed_by(file: Path) -> list[Path]:
    """Returns `file` and the files that it imports, except those of libraries.

    Where an import could mean several files, all of them are returned.
    """
    file = file.resolve()
    if _is_library(file):
        return _installed_package_of(file)
    search = _Search(file)
    while True:
        folders = set(search.folders)
        visited: set[Path] = set()
        waiting = {file, *_enclosing_packages(file)}
        while waiting:
            visited |= waiting
            needed = {other.resolve() for known in waiting for other in search.imported_by(known)}
            waiting = {other for other in needed - visited if not _is_library(other)}
        # If a file has added a folder to `sys.path`, search again: that can change what the earlier files import.
        if search.folders == folders:
            return sorted(visited)


class _Search:
    def __init__(self, start: Path) -> None:
        on_the_path = {Path(entry).resolve() for entry in sys.path}
        self.folders = {folder for folder in (start.parent, Path.cwd(), *on_the_path) if not _is_library(folder)}
        self._installed_in = functools.cache(_installed_in)

    def imported_by(self, file: Path) -> Iterator[Path]:
        for node in _nodes_of(file):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from self._absolute(alias.name)
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    name = f"{node.module or ''}.{alias.name}"
                    yield from _relative(file, node.level, name) if node.level else self._absolute(name)
            elif isinstance(node, ast.Call):
                yield from self._loaded_by(node, file)
            elif isinstance(node, ast.Attribute) and _changes_the_path(node):
                self._add_likely_folders(file)

    def _absolute(self, name: str) -> Iterator[Path]:
        for folder in self.folders | self._installed_in(name.partition(".")[0]):
            yield from _files_of(name, folder)

    def _loaded_by(self, call: ast.Call, file: Path) -> Iterator[Path]:
        action = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
        first = next(iter(call.args), None)
        name = first.value if isinstance(first, ast.Constant) and isinstance(first.value, str) else None
        if action in _IMPORTING_CALLS and name and not name.startswith("."):
            yield from self._absolute(name)
        elif action in _IMPORTING_CALLS | _FILE_LOADING_CALLS:
            # The name is computed at run time, so it could be any file in the project or in this file's folder.
            for source in self._sources:
                if file.parent in source.parents or Path.cwd() in source.parents:
                    yield source

    def _add_likely_folders(self, file: Path) -> None:
        """Adds to the search every folder that `file` may put on `sys.path`, since that path is usually computed.

        These are the repository's folders that hold Python, the working folder, the folders just above the file, and
        any folder that a string in the file names relative to those.
        """
        top = repository_around(Path.cwd()) or Path.cwd()
        self.folders |= {folder for source in self._sources for folder in source.parents if folder.is_relative_to(top)}
        starts = [Path.cwd(), *file.parents[:_PARENT_FOLDERS_SEARCHED]]
        texts = {
            node.value for node in _nodes_of(file) if isinstance(node, ast.Constant) and isinstance(node.value, str)
        }
        named = (start / text for start in starts for text in ("", *texts))
        self.folders |= {folder.resolve() for folder in named if os.path.isdir(folder)}  # noqa: PTH112 - is_dir can raise

    @functools.cached_property
    def _sources(self) -> list[Path]:
        return unignored_files("*.py")


def _nodes_of(file: Path) -> Iterator[ast.AST]:
    """Returns no nodes for a file that does not parse. The user will see the error when the file is loaded."""
    with suppress(OSError, SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.walk(ast.parse(file.read_bytes()))
    return iter(())


def _changes_the_path(node: ast.Attribute) -> bool:
    return (getattr(node.value, "id", None), node.attr) in (("sys", "path"), ("site", "addsitedir"))


def _relative(file: Path, level: int, name: str) -> Iterator[Path]:
    for folder in file.parents[level - 1 : level]:
        yield from _files_of(name, folder)
        yield from filter(Path.is_file, [folder / "__init__.py"])


def _files_of(name: str, folder: Path) -> Iterator[Path]:
    """Yields the files of the module `name` in `folder`, and of each package above that module.

    The last part of `name` may be something other than a module, or `*`, which stands for every module in the package.
    """
    for part in filter(None, name.split(".")):
        if part == "*":
            yield from folder.glob("*.py")
        yield from filter(Path.is_file, (folder / f"{part}.py", folder / part / "__init__.py"))
        folder /= part


def _enclosing_packages(file: Path) -> Iterator[Path]:
    for folder in file.parents:
        if not (folder / "__init__.py").is_file():
            return
        yield folder / "__init__.py"


def _installed_in(top_name: str) -> set[Path]:
    """Returns the folder of the user's own installed package. An editable install need not put it on `sys.path`."""
    with suppress(ImportError, ValueError):
        if (spec := importlib.util.find_spec(top_name)) and spec.has_location and spec.origin:
            folder = Path(spec.origin).resolve().parents[1 if spec.submodule_search_locations else 0]
            return set() if _is_library(folder) else {folder}
    return set()


def _installed_package_of(file: Path) -> list[Path]:
    """Returns all Python files of the library that holds `file`. Following its imports would slow every run."""
    packages = list(_enclosing_packages(file))
    return sorted(packages[-1].parent.rglob("*.py")) if packages else [file]


def _is_library(path: Path) -> bool:
    return any(map(path.is_relative_to, _library_folders()))


@functools.cache
def _library_folders() -> list[Path]:
    """Returns the folders of libraries. litepick counts as one, since the stages' fingerprints cover its code."""
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    folders += [entry for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")]
    return [Path(__file__).resolve().parents[1], *(Path(folder).resolve() for folder in folders)]
