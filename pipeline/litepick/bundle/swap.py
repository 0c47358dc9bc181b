"""Replaces some files of a folder in one step, so that a reader, or a kill, finds all the old ones or all the new.

A twin of the folder is made beside it, with the new files and with hard links to the files that stay. The two
folders then change places.
"""

import ctypes
import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from litepick.core.errors import LitepickError
from litepick.core.files import entries_under

_AT_FDCWD = -100
_EXCHANGE = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS
_TWIN, _ASIDE = "twin", "aside"


class Swap:
    def __init__(self, folder: Path, written: dict[str, Path], replaced: set[str]) -> None:
        """`folder` is no link. `written` has the origin of each new file, and `replaced` the files that go."""
        self._folder, self._written, self._replaced = folder, written, replaced
        self._scratch = _scratch_of(folder)
        self._twin = self._scratch / _TWIN
        self._committed = False

    @staticmethod
    def recover(folder: Path) -> None:
        """Clears what a killed swap left, and puts `folder` back if it had been moved aside."""
        scratch = _scratch_of(folder)
        if (aside := scratch / _ASIDE).exists():
            if not folder.exists():
                aside.rename(folder)
            elif (scratch / _TWIN).exists():
                raise LitepickError(
                    f"An interrupted run left the earlier {folder} in {aside}. "
                    f"Take your own files from there, delete {scratch}, and run again."
                )
        shutil.rmtree(scratch, ignore_errors=True)

    @contextmanager
    def prepared(self) -> Iterator[None]:
        """Nothing in the folder changes until `commit` is called inside this block."""
        self.recover(self._folder)
        try:
            self._scratch.mkdir(parents=True)
            (self._scratch / ".gitignore").write_text("*\n")
            before = _stamps(self._folder)
            self._make_twin()
            yield
            if self._committed:
                self._carry_over_late_changes(before)
        finally:
            self.recover(self._folder)

    def commit(self) -> None:
        _change_places(self._twin, self._folder, self._scratch / _ASIDE)
        self._committed = True

    def undo(self) -> None:
        _change_places(self._twin, self._folder, self._scratch / _ASIDE)
        self._committed = False

    def _make_twin(self) -> None:
        def replaced_in(parent: str, names: list[str]) -> list[str]:
            inside = Path(parent).relative_to(self._folder)
            return [name for name in names if (inside / name).as_posix() in self._replaced]

        if self._folder.exists():
            shutil.copytree(self._folder, self._twin, symlinks=True, ignore=replaced_in, copy_function=_link_or_copy)
        self._twin.mkdir(exist_ok=True)
        for name, origin in self._written.items():
            _copy_durably(origin, self._twin / name)
        emptied = {folder for name in self._replaced for folder in Path(name).parents[:-1]}
        for folder in sorted(emptied, reverse=True):
            with suppress(OSError):  # it still holds something
                (self._twin / folder).rmdir()

    def _carry_over_late_changes(self, before: dict[str, tuple[int, int]]) -> None:
        """The twin is now the earlier folder, in which someone may have saved a file while the copying went on."""
        for name, stamp in _stamps(self._twin).items():
            if stamp != before.get(name) and name not in self._replaced and name not in self._written:
                (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self._twin / name).replace(self._folder / name)


def _scratch_of(folder: Path) -> Path:
    """Beside the folder, because a rename cannot cross file systems."""
    return folder.with_name(f".{folder.name}.litepick-swap")


def _stamps(folder: Path) -> dict[str, tuple[int, int]]:
    return {name: ((status := (folder / name).lstat()).st_ino, status.st_mtime_ns) for name in entries_under(folder)}


def _link_or_copy(origin: str, destination: str) -> None:
    try:
        os.link(origin, destination)
    except OSError:  # some file systems have no hard links
        shutil.copy2(origin, destination)


def _copy_durably(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    # Mode "x", because where case is ignored the name could be a hard link to one of the user's files.
    with source.open("rb") as reading, destination.open("xb") as writing:
        shutil.copyfileobj(reading, writing)
        writing.flush()
        os.fsync(writing.fileno())


def _change_places(first: Path, second: Path, aside: Path) -> None:
    """Either folder may be absent."""
    if not second.exists():
        first.rename(second)
    elif not first.exists():
        second.rename(first)
    elif not _exchange(first, second):
        # Some network and container file systems cannot exchange. There `second` is absent for an instant.
        try:
            second.rename(aside)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            shutil.move(second, aside)  # a container cannot rename a folder that came with its image
        first.rename(second)
        aside.rename(first)


def _exchange(first: Path, second: Path) -> bool:
    libc = ctypes.CDLL(None)
    one, other = os.fsencode(first), os.fsencode(second)
    if sys.platform == "darwin":
        return bool(libc.renamex_np(one, other, _EXCHANGE) == 0)
    return hasattr(libc, "renameat2") and libc.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _EXCHANGE) == 0
