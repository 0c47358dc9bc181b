"""Replaces some files of a folder in one step, so that the folder has either all the old files or all the new.

That holds for a concurrent reader, and after the process is killed. A staging folder is made beside the real one, with
the new files and with hard links to the files that stay. The two folders then change places.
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
# These are folders in the scratch folder. `recover` looks for the same names in what a killed run left behind.
_STAGING, _ASIDE = "twin", "aside"


class Swap:
    def __init__(self, folder: Path, written: dict[str, Path], replaced: set[str]) -> None:
        """Plans a swap of `folder`, which must not be a link.

        `written` maps the name of each new file to the file to copy. `replaced` names the old files to remove.
        """
        self._folder, self._written, self._replaced = folder, written, replaced
        self._scratch = _scratch_of(folder)
        self._staging = self._scratch / _STAGING
        self._committed = False

    @staticmethod
    def recover(folder: Path) -> None:
        """Clears what a killed swap left, and puts `folder` back if it had been moved aside."""
        scratch = _scratch_of(folder)
        if (aside := scratch / _ASIDE).exists():
            if not folder.exists():
                aside.rename(folder)
            elif (scratch / _STAGING).exists():
                raise LitepickError(
                    f"An interrupted run left the earlier {folder} in {aside}. "
                    f"Take your own files from there, delete {scratch}, and run again."
                )
        shutil.rmtree(scratch, ignore_errors=True)

    @contextmanager
    def prepared(self) -> Iterator[None]:
        """Builds the staging folder. Nothing in the real folder changes until `commit` is called inside this block."""
        self.recover(self._folder)
        try:
            self._scratch.mkdir(parents=True)
            (self._scratch / ".gitignore").write_text("*\n")
            before = _stamps(self._folder)
            self._fill_staging()
            yield
            if self._committed:
                self._carry_over_late_changes(before)
        finally:
            self.recover(self._folder)

    def commit(self) -> None:
        _change_places(self._staging, self._folder, self._scratch / _ASIDE)
        self._committed = True

    def undo(self) -> None:
        _change_places(self._staging, self._folder, self._scratch / _ASIDE)
        self._committed = False

    def _fill_staging(self) -> None:
        def replaced_in(parent: str, names: list[str]) -> list[str]:
            inside = Path(parent).relative_to(self._folder)
            return [name for name in names if (inside / name).as_posix() in self._replaced]

        if self._folder.exists():
            shutil.copytree(self._folder, self._staging, symlinks=True, ignore=replaced_in, copy_function=_link_or_copy)
        self._staging.mkdir(exist_ok=True)
        for name, origin in self._written.items():
            _copy_durably(origin, self._staging / name)
        emptied = {folder for name in self._replaced for folder in Path(name).parents[:-1]}
        for folder in sorted(emptied, reverse=True):
            with suppress(OSError):  # it still holds something
                (self._staging / folder).rmdir()

    def _carry_over_late_changes(self, before: dict[str, tuple[int, int]]) -> None:
        """Moves over any file that someone saved in the old folder while the staging folder was being built.

        After the commit, the old folder is at the staging path.
        """
        for name, stamp in _stamps(self._staging).items():
            if stamp != before.get(name) and name not in self._replaced and name not in self._written:
                (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self._staging / name).replace(self._folder / name)


def _scratch_of(folder: Path) -> Path:
    """Returns the scratch folder's path. It is beside `folder`, because a rename cannot cross file systems."""
    return folder.with_name(f".{folder.name}.litepick-swap")


def _stamps(folder: Path) -> dict[str, tuple[int, int]]:
    """Returns each entry's inode and modification time, which show whether it was saved again."""
    return {name: ((status := (folder / name).lstat()).st_ino, status.st_mtime_ns) for name in entries_under(folder)}


def _link_or_copy(origin: str, destination: str) -> None:
    try:
        os.link(origin, destination)
    except OSError:  # some file systems have no hard links
        shutil.copy2(origin, destination)


def _copy_durably(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    # Mode "x" never overwrites. On a case-insensitive file system, the name could be a hard link to a user's file.
    with source.open("rb") as reading, destination.open("xb") as writing:
        shutil.copyfileobj(reading, writing)
        writing.flush()
        os.fsync(writing.fileno())


def _change_places(first: Path, second: Path, aside: Path) -> None:
    """Makes two folders change places. Either may be absent. `aside` is a free path for temporary use."""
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
    """Asks the OS to exchange two folders atomically, and returns whether it did."""
    libc = ctypes.CDLL(None)
    first_path, second_path = os.fsencode(first), os.fsencode(second)
    if sys.platform == "darwin":
        return bool(libc.renamex_np(first_path, second_path, _EXCHANGE) == 0)
    return hasattr(libc, "renameat2") and libc.renameat2(_AT_FDCWD, first_path, _AT_FDCWD, second_path, _EXCHANGE) == 0
