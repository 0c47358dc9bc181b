"""Finds the files of a `field` target, which is a folder of tuning records in place of a device."""

from pathlib import Path

from litepick.core.files import files_under
from litepick.targets.bench import TargetAbsent


def record_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise TargetAbsent(f"There is no folder {folder}. Put the records that `tune` returned there.")
    # Hidden files are left out, since they come from editors and archivers.
    names = [name for name in files_under(folder) if not any(part.startswith(".") for part in name.split("/"))]
    return [folder / name for name in names if name.lower().endswith((".json", ".jsonl"))]
