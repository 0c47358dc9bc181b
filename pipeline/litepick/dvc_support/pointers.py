"""Handles the user's files that are under `dvc add`.

Git has only the .dvc file (the pointer) of such a file, so other clones get the version that the pointer names.
"""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from litepick.core.errors import ConfigError
from litepick.core.terminal import say
from litepick.dvc_support.command import dvc


def pointer_of(path: Path) -> Path | None:
    """Returns the .dvc file of `path` or of a folder that holds it, or None if there is none."""
    pointers = (Path(f"{place}.dvc") for place in (path, *path.parents) if place.name not in ("", ".."))
    return next(filter(Path.is_file, pointers), None)


def pull_missing(paths: Iterable[Path]) -> None:
    missing = sorted({str(path) for path in paths if not path.exists() and pointer_of(path)})
    if missing:
        say(f"Fetching {', '.join(missing)} with `dvc pull`.")
        if not dvc("pull", "--", *missing):
            raise ConfigError(
                f"DVC could not fetch {', '.join(missing)}. Check the remote, and that its author ran `dvc push`."
            )


def require_as_added(path: Path, pointer: Path) -> None:
    """Raises if `path` differs from the version that its .dvc file names.

    Only the user knows which of the two is newer: a checkout changes the .dvc file, and training changes the file.
    """
    if changed := _changed_part(path, pointer):
        target = shlex.quote(changed)
        raise ConfigError(
            f"{changed} is not the version that {pointer} names, so CI and other clones would ship another model. "
            f"To use this one, run `dvc add {target}` and `dvc push`, and commit {pointer}. "
            f"To get the other, run `dvc pull {target}`."
        )


def _changed_part(path: Path, pointer: Path) -> str | None:
    """Returns the path to give to `dvc add` or `dvc pull` if `path` has changed, and otherwise None."""
    # This uses DVC's Python API, since `dvc status` cannot answer for a version that is not in the cache, or for a part
    # of a folder.
    from dvc.exceptions import DvcException
    from dvc.output import Output
    from dvc.repo import Repo

    place = os.path.abspath(path)  # noqa: PTH100 - `resolve` would follow DVC's links into its cache
    try:
        with Repo() as repo:
            stage = repo.stage.load_one(str(pointer))
            for out in (out for out in stage.outs if Path(place).is_relative_to(out.fs_path)):
                if out.fs_path != place and (part := out.get_obj(filter_info=place)):
                    actual_hash = Output(stage, place, hash_name=out.hash_name).get_hash()
                    return None if actual_hash == part.hash_info else str(path)
                return str(pointer.parent / out.def_path) if out.changed_checksum() else None
    except DvcException as error:
        raise ConfigError(f"DVC cannot read {pointer}: {error}") from error
    return None
