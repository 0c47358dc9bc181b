"""Reads which files litepick's stages wrote from dvc.lock and from DVC's run cache.

Unlike the lists that the stages keep, these also cover results that DVC restored, and those of earlier releases.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from litepick.core import layout
from litepick.core.files import entries_under, is_litter

STAGE_COMMAND = "litepick stage"


def recorded_outputs() -> set[str]:
    """Returns the path of each file that dvc.lock or the run cache lists as an output of a litepick stage."""
    cache = dvc_cache_folder()
    stages = [*read_yaml(layout.DVC_LOCK).get("stages", {}).values(), *map(read_yaml, cache.glob("runs/*/*/*"))]
    outputs = (out for stage in stages if is_litepick_stage(stage) for out in stage.get("outs", ()))
    return {name for out in outputs for name in _files_of(out, cache)}


def is_litepick_stage(stage: Any) -> bool:
    return isinstance(stage, dict) and STAGE_COMMAND in str(stage.get("cmd"))


def read_yaml(file: Path) -> dict[str, Any]:
    """Returns an empty mapping for a file that is missing or damaged."""
    try:
        content = yaml.load(file.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except (OSError, yaml.YAMLError):
        return {}
    return content if isinstance(content, dict) else {}


def dvc_root() -> Path:
    return next((folder for folder in (Path.cwd(), *Path.cwd().parents) if (folder / ".dvc").is_dir()), Path.cwd())


def dvc_cache_folder() -> Path:
    from dvc.config import Config

    folder = dvc_root() / ".dvc"
    return Path(Config(str(folder))["cache"].get("dir") or folder / "cache")


def _files_of(out: dict[str, Any], cache: Path) -> Iterator[str]:
    path, digest = Path(out["path"]), out.get("md5", "")
    if not digest.endswith(".dir"):
        yield str(path)
        return
    try:
        names = [entry["relpath"] for entry in json.loads((cache / "files/md5" / digest[:2] / digest[2:]).read_bytes())]
    except (OSError, ValueError):
        # The folder's listing is not in the cache. If the number and the size of its files match, none was added.
        names = [name for name in entries_under(path) if not is_litter(name)]
        if (len(names), sum((path / name).lstat().st_size for name in names)) != (out.get("nfiles"), out.get("size")):
            return
    yield from (str(path / name) for name in names)
