"""Protects files that the user has put in build/, since DVC deletes all of a stage's outputs before it runs the stage.

Each stage writes a list of the files that it leaves. `configure` runs first, and stops with an error if those outputs
hold any other file.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from litepick.core import layout
from litepick.core.errors import LitepickError
from litepick.core.files import entries_under, is_litter, new_folder_in, write_atomically
from litepick.core.terminal import warn
from litepick.core.wording import listed

# Each stage has a JSON file here, which lists the files that it wrote, or holds null while the stage runs.
# `configure` merges all of these lists into one.
_LISTS_FOLDER = layout.STATE / "written"
_MERGED_LIST = _LISTS_FOLDER / "configure.json"
_OUTPUTS = {
    "convert": [layout.SOURCE],
    "coreml": [layout.COREML],
    "check": [layout.CHECK.parent],
    "bundle": [layout.BUNDLE, layout.REVIEW],
}
# The temporary files of `write_atomically` and of DVC, which a kill leaves behind.
_TEMPORARY_NAME = re.compile(r"\..+\.\d+\.draft|\.[\w-]{22}\.tmp")
_CONFIG_NAME = re.compile(r"(?:convert|coreml|check|select|bundle|track|(?:variant|target)/[^/]+)\.json")


@contextmanager
def noting_outputs(stage: str, *item: str) -> Iterator[None]:
    """Lists the files that the stage wrote, whether it succeeds or fails."""
    address = "@".join([stage, *item])
    if not _outputs_of(address):
        yield
        return
    list_file = _LISTS_FOLDER / f"{address}.json"
    write_atomically(list_file, "null")
    try:
        yield
    finally:
        _write_list(list_file, _files_in(_outputs_of(address)))


def tidy_outputs(variants: Collection[str], targets: Collection[str]) -> None:
    """Deletes the files of variants and targets that are not listed, and raises if DVC could delete a user's file.

    DVC hashes the whole of build/variants and build/results, so leftovers there would make clones disagree.
    """
    addresses = [*_OUTPUTS, *(f"quantize@{key}" for key in variants), *(f"measure@{key}" for key in targets)]
    own = _own_files()
    in_outputs = _files_in(output for address in addresses for output in _outputs_of(address))
    if leftovers := own - in_outputs:
        _delete(leftovers, layout.VARIANTS, layout.RESULTS)
        _write_list(_MERGED_LIST, own - leftovers)
    _refuse(in_outputs - own)
    for folder in (layout.VARIANTS, layout.RESULTS):
        folder.mkdir(parents=True, exist_ok=True)


def clear_results() -> None:
    _delete({name for name in _own_files() if Path(name).parent == layout.RESULTS}, layout.RESULTS)


def clear_configs() -> None:
    require_only_configs()
    _delete(_files_in([layout.CONFIG]), layout.CONFIG)


def require_only_configs() -> None:
    """Raises if build/config holds a file of the user's.

    `litepick run` calls this before it starts DVC. With the dvc.yaml of an earlier release, DVC deletes build/config
    before `configure` can look at it.
    """
    _refuse({name for name in _files_in([layout.CONFIG]) if not _is_disposable(name) and not _is_config(Path(name))})


def _is_config(file: Path) -> bool:
    has_config_name = _CONFIG_NAME.fullmatch(file.relative_to(layout.CONFIG).as_posix())
    return bool(has_config_name) and file.is_file() and b'"software"' in file.read_bytes()


def _outputs_of(address: str) -> list[Path]:
    stage, _, key = address.partition("@")
    by_item = {"quantize": [layout.VARIANTS / key], "measure": [layout.result_file(key)]}
    return (_OUTPUTS | by_item).get(stage, [])


def _files_in(outputs: Iterable[Path]) -> set[str]:
    """Returns the paths of all files in these outputs. A symbolic link counts as a file, and is not followed."""
    files = set()
    for output in outputs:
        if output.is_symlink() or output.is_file():
            files.add(str(output))
        else:
            files.update(f"{output}/{name}" for name in entries_under(output))
    return files


def _is_disposable(name: str) -> bool:
    return is_litter(name) or bool(_TEMPORARY_NAME.fullmatch(Path(name).name))


def _own_files() -> set[str]:
    """Returns the paths of the existing files in the stages' outputs that litepick wrote.

    It also merges the stages' lists, and sets aside the files of any stage that was killed.
    """
    present = _files_in(output for outputs in _OUTPUTS.values() for output in outputs)
    present |= {f"{folder}/{name}" for folder in (layout.VARIANTS, layout.RESULTS) for name in entries_under(folder)}
    lists = {file: _read_list(file) for file in _LISTS_FOLDER.glob("*.json")}
    own = {name for names in lists.values() for name in names or ()} | set(filter(_is_disposable, present))
    if present - own:
        # This is imported late, because an unchanged run does not get here.
        from litepick.dvc_support.records import recorded_outputs

        own |= recorded_outputs()
    killed_stages = [file.stem for file, names in lists.items() if names is None]
    for address in killed_stages:
        _set_aside(address, _files_in(_outputs_of(address)) - own)
    own &= present
    if lists.pop(_MERGED_LIST, None) != sorted(own):
        _write_list(_MERGED_LIST, own)
    for file in lists:
        file.unlink(missing_ok=True)
    return own


def _write_list(file: Path, names: set[str]) -> None:
    write_atomically(file, json.dumps(sorted(names)))


def _read_list(file: Path) -> list[str] | None:
    try:
        names: list[str] | None = json.loads(file.read_bytes())
    except ValueError:
        return None
    return names


def _set_aside(address: str, names: set[str]) -> None:
    """Moves the files of a killed stage to a folder of their own.

    Such a stage wrote no list, so its files cannot be told apart from any that the user has added since.
    """
    if not names:
        return
    folder = new_folder_in(layout.SET_ASIDE, address)
    for name in names:
        destination = folder / Path(name).relative_to(layout.BUILD)
        destination.parent.mkdir(parents=True, exist_ok=True)
        Path(name).rename(destination)
    warn(f"{address} was interrupted. The files in its output were moved to {folder}/, which you may delete.")


def _delete(names: set[str], *folders: Path) -> None:
    """Deletes the files, and then any folder inside `folders` that has become empty."""
    for name in names:
        Path(name).unlink()
    for parent in sorted({parent for name in names for parent in Path(name).parents}, reverse=True):
        if any(folder in parent.parents for folder in folders):
            with suppress(OSError):  # the folder is not empty
                parent.rmdir()


def _refuse(names: set[str]) -> None:
    if names:
        raise LitepickError(
            f"litepick did not write {listed(sorted(names))}, and DVC deletes all of a stage's output when the stage "
            f"runs. Move or delete {'them' if len(names) > 1 else 'it'}, then run again."
        )
