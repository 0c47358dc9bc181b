"""Lists a folder that has one file for each sample, and finds the class folders in it."""

import os
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

_TRAINING_FOLDERS = {"train", "training"}
_MIN_HELD_OUT_FILES = 300
_SPLIT_FOLDERS = {*_TRAINING_FOLDERS, "val", "valid", "validation", "test", "testing", "dev"}


class ClassFolders(NamedTuple):
    level: int  # the depth of the class folders, below any wrapping folder or split into train and test
    names: set[str]
    files: list[str]  # the files to use as samples
    loose_files: list[str]  # the files that lie in no class folder


def visible_files(folder: Path, suffixes: Collection[str]) -> Iterator[str]:
    """Yields the paths of the files that have one of these lower-case suffixes, relative to `folder`.

    Links are followed, but each folder is visited only once.
    """
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        folders[:] = [] if real in visited else sorted(filter(_is_visible, folders))
        for name in () if real in visited else filter(_is_visible, files):
            path = Path(parent, name)
            if path.suffix.lower() in suffixes and path.is_file():
                yield path.relative_to(folder).as_posix()
        visited.add(real)


def find_class_folders(files: list[str]) -> ClassFolders | None:
    """Returns None if the files are not sorted into class folders."""
    for level in range(max(file.count("/") for file in files)):
        inside = [file for file in files if file.count("/") > level]
        names = {class_of(file, level) for file in inside}
        if 2 * len(inside) <= len(files):
            return None
        if len(names) > 1 and not {name.lower() for name in names} <= _SPLIT_FOLDERS:
            loose_files = [file for file in files if file.count("/") <= level]
            return ClassFolders(level, names, _held_out(inside, level), loose_files)
    return None


def class_of(file: str, level: int) -> str:
    # macOS stores an accent apart from its letter, and a folder's name may hold bytes that are not valid text.
    return unicodedata.normalize("NFC", file.split("/")[level].encode(errors="replace").decode())


def _held_out(files: list[str], level: int) -> list[str]:
    """Leaves out the training files if enough others remain and show every class.

    A model does better on its training samples than it will in the app.
    """
    others = [file for file in files if _TRAINING_FOLDERS.isdisjoint(file.lower().split("/")[:level])]
    shows_all = {class_of(file, level) for file in others} == {class_of(file, level) for file in files}
    return others if shows_all and len(others) >= _MIN_HELD_OUT_FILES else files


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "@eaDir")
