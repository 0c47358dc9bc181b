"""The user's own Python files that a file imports, directly or through others. They are parsed, and never run."""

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
_LEVELS_ABOVE = 3


def code_needed_by(file: Path) -> list[Path]:
    """With `file` itself, and without libraries. Where an import could mean several files, all of them count."""
    file = file.resolve()
    if _is_library(file):
        return _installed_package_of(file)
    search = _Search(file)
    while True:
        folders = set(search.folders)
        found: set[Path] = set()
        waiting = {file, *_enclosing_packages(file)}
        while waiting:
            found |= waiting
            needed = {other.resolve() for known in waiting for other in search.imported_by(known)}
            waiting = {other for other in needed - found if not _is_library(other)}
        # A file that was found late may have added a folder to `sys.path`, which bears on the earlier ones too.
        if search.folders == folders:
            return sorted(found)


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
                self._widen(file)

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
            # The name is computed, so it may be that of any file of the project or beside this one.
            yield from (one for one in self._sources if file.parent in one.parents or Path.cwd() in one.parents)

    def _widen(self, file: Path) -> None:
        """What `file` adds to `sys.path` is usually computed, so every folder that it could mean counts.

        Those are the repository's, the ones just above the file, and any that one of its strings names from there.
        """
        top = repository_around(Path.cwd()) or Path.cwd()
        self.folders |= {folder for source in self._sources for folder in source.parents if folder.is_relative_to(top)}
        starts = [Path.cwd(), *file.parents[:_LEVELS_ABOVE]]
        texts = {
            node.value for node in _nodes_of(file) if isinstance(node, ast.Constant) and isinstance(node.value, str)
        }
        named = (start / text for start in starts for text in ("", *texts))
        self.folders |= {folder.resolve() for folder in named if os.path.isdir(folder)}  # noqa: PTH112 - is_dir can raise

    @functools.cached_property
    def _sources(self) -> list[Path]:
        return unignored_files("*.py")


def _nodes_of(file: Path) -> Iterator[ast.AST]:
    """A file that does not parse has none. Loading it will say what is wrong."""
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
    """The module and each package above it. The last part of `name` may be no module, or `*` for all of them."""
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
    """The folder that holds an installed package. For an editable install it need not be on `sys.path`."""
    with suppress(ImportError, ValueError):
        if (spec := importlib.util.find_spec(top_name)) and spec.has_location and spec.origin:
            folder = Path(spec.origin).resolve().parents[1 if spec.submodule_search_locations else 0]
            return set() if _is_library(folder) else {folder}
    return set()


def _installed_package_of(file: Path) -> list[Path]:
    """All its files, since parsing a large library would slow every run."""
    packages = list(_enclosing_packages(file))
    return sorted(packages[-1].parent.rglob("*.py")) if packages else [file]


def _is_library(path: Path) -> bool:
    return any(map(path.is_relative_to, _library_folders()))


@functools.cache
def _library_folders() -> list[Path]:
    """With litepick's own, whose code each stage's fingerprint has already."""
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    folders += [entry for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")]
    return [Path(__file__).resolve().parents[1], *(Path(folder).resolve() for folder in folders)]
