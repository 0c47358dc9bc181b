"""Puts a bundle in dist/ in place of the last one, and leaves the user's files and links there as they are."""

import filecmp
import itertools
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from litepick.bundle.contents import published_in
from litepick.bundle.swap import Swap
from litepick.core import layout
from litepick.core.errors import LitepickError
from litepick.core.files import entries_under, files_under, is_litter, new_folder_in
from litepick.core.terminal import warn
from litepick.core.wording import listed

_TOP = PurePosixPath()
_PACKAGE_SUFFIX = ".mlpackage"


def publish(bundle: Path, dist: Path) -> None:
    """Replaces the bundle in `dist` with `bundle`.

    `dist`, or a folder in it, may be a link. The link then stays, and the folder that it points to is replaced.
    """
    new = {PurePosixPath(name) for name in files_under(bundle) if not is_litter(name)}
    platforms = [path.parent.name for path in new if path.name == layout.MANIFEST_NAME and path.parent != _TOP]
    Swap.recover(_real(dist))
    for platform in platforms:
        Swap.recover(_real(dist / platform))
    published = published_in(dist, platforms)
    old = set(map(PurePosixPath, published.files))
    if not old:
        _refuse_another_tools_folder(dist)
    links = {folder for path in new | old for folder in path.parents if folder != _TOP and (dist / folder).is_symlink()}
    # The deepest come first, so that the top manifest changes last.
    folders = sorted({_TOP, *links}, key=lambda folder: (-len(folder.parts), folder))
    _require_replaceable([dist / folder for folder in folders], bundle)

    def paths_within(folder: PurePosixPath, paths: set[PurePosixPath]) -> set[str]:
        """Returns the paths whose deepest folder in `folders` is `folder`, relative to it."""
        own = (path for path in paths if folder == next(parent for parent in folders if parent in path.parents))
        return {str(path.relative_to(folder)) for path in own}

    swaps = []
    for folder in folders:
        written = {name: bundle / folder / name for name in paths_within(folder, new)}
        swaps.append(Swap(_real(dist / folder), written, _replaced(dist / folder, written, paths_within(folder, old))))
    _keep_copies(dist, published.changed)
    with ExitStack() as stack:
        # All the copying is done before any folder changes, so that a full disk changes none.
        for swap in swaps:
            stack.enter_context(swap.prepared())
        _commit_all(swaps)


def _keep_copies(dist: Path, changed: set[str]) -> None:
    """Saves a copy of each model file that changed after publishing.

    Such a file is usually damaged and must be replaced, but it may be the user's own work.
    """
    if names := sorted(name for name in changed if (dist / name).is_file()):
        folder = new_folder_in(layout.SET_ASIDE, dist.name)
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(dist / name, folder / name)
        warn(f"{listed(f'{dist}/{name}' for name in names)} changed after publishing. A copy is kept in {folder}/.")


def _commit_all(swaps: list[Swap]) -> None:
    """Commits every swap. If one fails, the earlier ones are undone."""
    with ExitStack() as on_failure:
        for swap in swaps:
            swap.commit()
            on_failure.callback(swap.undo)
        on_failure.pop_all()


def _real(path: Path) -> Path:
    # Unlike Path.resolve, realpath does not raise on a loop of links.
    return Path(os.path.realpath(path))


def _refuse_another_tools_folder(dist: Path) -> None:
    """Raises if `dist` holds files but no bundle.

    It is then probably another tool's output folder, and that tool would ship the bundle with its own files or delete
    it. A `dist` that is a link is accepted, because the user chose where it points.
    """
    others = [] if dist.is_symlink() else [path.name for path in dist.glob("[!.]*") if not _is_link_or_empty(path)]
    if others:
        raise LitepickError(
            f"{dist}/ holds no bundle, and has files that litepick did not write: {listed(sorted(others))}. "
            "Move them, then run again."
        )


def _is_link_or_empty(path: Path) -> bool:
    return path.is_symlink() or (path.is_dir() and not entries_under(path))


def _require_replaceable(folders: list[Path], bundle: Path) -> None:
    for folder in folders:
        real = _real(folder)
        if folder.is_symlink() and not real.parent.is_dir():
            problem = f"leads to {real}, and {real.parent} does not exist"
        elif os.path.lexists(real) and not real.is_dir():
            problem = "is not a folder"
        elif real.is_mount():
            problem = "is a mount point, which cannot be replaced in one step"
        elif _real(bundle).is_relative_to(real) or Path.cwd().is_relative_to(real):
            problem = f"leads to {real}, which holds the project itself"
        else:
            continue
        raise LitepickError(f"{folder} {problem}. Make it a link to a folder for the model, or move it away.")
    for inner, outer in itertools.permutations(folders, 2):
        if _real(inner).is_relative_to(_real(outer)):
            raise LitepickError(f"{inner} leads into the same folder as {outer}. Give each a folder of its own.")


def _replaced(folder: Path, written: dict[str, Path], published: set[str]) -> set[str]:
    """Returns the files in `folder` that publishing removes or overwrites.

    Raises if one of the user's files is in the way.
    """
    present = entries_under(folder)
    plain = [name for name in present if (folder / name).is_file() and not (folder / name).is_symlink()]
    replaced = {
        name
        for name in plain
        if name in published
        or (name in written and filecmp.cmp(written[name], folder / name, shallow=False))
        or (is_litter(name) and f"{_PACKAGE_SUFFIX}/" in name)
    }
    if clashes := sorted(_in_the_way(set(present) - replaced, set(written))):
        raise LitepickError(
            f"The new bundle needs the place of {listed(str(folder / name) for name in clashes)}, which litepick did "
            "not write, or which you have edited. Move or delete what is there, then run again."
            + (" Only a whole folder may be a link." if any((folder / name).is_symlink() for name in clashes) else "")
        )
    return replaced


def _in_the_way(kept: set[str], written: set[str]) -> Iterator[str]:
    folders = {str(folder) for name in written for folder in PurePosixPath(name).parents}
    # A further file inside a Core ML package would change the package's hash.
    closed = written | {folder for folder in folders if folder.endswith(_PACKAGE_SUFFIX)}
    for name in kept:
        if name in written or name in folders or any(str(parent) in closed for parent in PurePosixPath(name).parents):
            yield name
