"""Keeps the user's files out of harm's way in build/. DVC deletes a stage's outputs, whole, before it runs the stage.

Each stage notes the files that it leaves. `configure`, which runs first, stops at any other file in those outputs.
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

# For each stage, the list of its files, or null while it runs. `configure` gathers them all into its own.
_NOTES = layout.STATE / "written"
_GATHERED = _NOTES / "configure.json"
_OUTPUTS = {
    "convert": [layout.SOURCE],
    "coreml": [layout.COREML],
    "check": [layout.CHECK.parent],
    "bundle": [layout.BUNDLE, layout.REVIEW],
}
# The temporary files of `write_atomically` and of DVC, which a kill leaves behind.
_DRAFT = re.compile(r"\..+\.\d+\.draft|\.[\w-]{22}\.tmp")
_CONFIG_NAME = re.compile(r"(?:convert|coreml|check|select|bundle|track|(?:variant|target)/[^/]+)\.json")


@contextmanager
def noting_outputs(stage: str, *item: str) -> Iterator[None]:
    """Notes what the stage wrote, whether it succeeds or fails."""
    address = "@".join([stage, *item])
    if not _outputs_of(address):
        yield
        return
    note = _NOTES / f"{address}.json"
    write_atomically(note, "null")
    try:
        yield
    finally:
        _write_note(note, _files_in(_outputs_of(address)))


def tidy_outputs(variants: Collection[str], targets: Collection[str]) -> None:
    """Deletes what dropped variants and targets left, and raises if DVC could delete a file of the user's.

    DVC hashes the whole of build/variants and build/results, so leftovers there would make clones disagree.
    """
    addresses = [*_OUTPUTS, *(f"quantize@{key}" for key in variants), *(f"measure@{key}" for key in targets)]
    own = _own_files()
    in_outputs = _files_in(output for address in addresses for output in _outputs_of(address))
    if leftovers := own - in_outputs:
        _delete(leftovers, layout.VARIANTS, layout.RESULTS)
        _write_note(_GATHERED, own - leftovers)
    _refuse(in_outputs - own)
    for folder in (layout.VARIANTS, layout.RESULTS):
        folder.mkdir(parents=True, exist_ok=True)


def clear_results() -> None:
    _delete({name for name in _own_files() if Path(name).parent == layout.RESULTS}, layout.RESULTS)


def clear_configs() -> None:
    require_only_configs()
    _delete(_files_in([layout.CONFIG]), layout.CONFIG)


def require_only_configs() -> None:
    """With the dvc.yaml of an earlier release, DVC deletes build/config before `configure` can look at it."""
    _refuse({name for name in _files_in([layout.CONFIG]) if not _is_disposable(name) and not _is_config(Path(name))})


def _is_config(file: Path) -> bool:
    is_named_so = _CONFIG_NAME.fullmatch(file.relative_to(layout.CONFIG).as_posix())
    return bool(is_named_so) and file.is_file() and b'"software"' in file.read_bytes()


def _outputs_of(address: str) -> list[Path]:
    stage, _, key = address.partition("@")
    by_item = {"quantize": [layout.VARIANTS / key], "measure": [layout.result_file(key)]}
    return (_OUTPUTS | by_item).get(stage, [])


def _files_in(outputs: Iterable[Path]) -> set[str]:
    """A link counts as a file, and is not followed."""
    found = set()
    for output in outputs:
        if output.is_symlink() or output.is_file():
            found.add(str(output))
        else:
            found.update(f"{output}/{name}" for name in entries_under(output))
    return found


def _is_disposable(name: str) -> bool:
    return is_litter(name) or bool(_DRAFT.fullmatch(Path(name).name))


def _own_files() -> set[str]:
    """Those that litepick wrote, of all the files that are now in a stage's outputs or were left by one."""
    present = _files_in(output for outputs in _OUTPUTS.values() for output in outputs)
    present |= {f"{folder}/{name}" for folder in (layout.VARIANTS, layout.RESULTS) for name in entries_under(folder)}
    notes = {file: _read_note(file) for file in _NOTES.glob("*.json")}
    own = {name for names in notes.values() for name in names or ()} | set(filter(_is_disposable, present))
    if present - own:
        from litepick.dvc_support.records import recorded_outputs  # which an unchanged run has no need to import

        own |= recorded_outputs()
    for file in (file for file, names in notes.items() if names is None):
        _set_aside(file.stem, _files_in(_outputs_of(file.stem)) - own)
    own &= present
    if notes.pop(_GATHERED, None) != sorted(own):
        _write_note(_GATHERED, own)
    for file in notes:
        file.unlink(missing_ok=True)
    return own


def _write_note(file: Path, names: set[str]) -> None:
    write_atomically(file, json.dumps(sorted(names)))


def _read_note(file: Path) -> list[str] | None:
    try:
        names: list[str] | None = json.loads(file.read_bytes())
    except ValueError:
        return None
    return names


def _set_aside(address: str, names: set[str]) -> None:
    """A stage that was killed noted nothing, so its files cannot be told from any that the user has added since."""
    if not names:
        return
    folder = new_folder_in(layout.SET_ASIDE, address)
    for name in names:
        destination = folder / Path(name).relative_to(layout.BUILD)
        destination.parent.mkdir(parents=True, exist_ok=True)
        Path(name).rename(destination)
    warn(f"{address} was interrupted. The files in its output were moved to {folder}/, which you may delete.")


def _delete(names: set[str], *folders: Path) -> None:
    """Also removes the folders inside `folders` that this leaves empty."""
    for name in names:
        Path(name).unlink()
    for parent in sorted({parent for name in names for parent in Path(name).parents}, reverse=True):
        if any(folder in parent.parents for folder in folders):
            with suppress(OSError):  # it still holds something
                parent.rmdir()


def _refuse(names: set[str]) -> None:
    if names:
        raise LitepickError(
            f"litepick did not write {listed(sorted(names))}, and DVC deletes all of a stage's output when the stage "
            f"runs. Move or delete {'them' if len(names) > 1 else 'it'}, then run again."
        )
