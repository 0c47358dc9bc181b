"""Makes DVC run a stage again whose result is not a fact about the model.

DVC hashes a stage's dependencies after the stage has run. So the stage marks its own file in build/config, and
dvc.lock and the run cache keep its result under a key that the next `configure`, in any clone, does not produce.
"""

import hashlib
import json
from pathlib import Path
from typing import Literal

from litepick.core import layout
from litepick.core.files import files_under
from litepick.dvc_support.command import ask_dvc
from litepick.dvc_support.fleet_job import FleetJob
from litepick.dvc_support.handover import config_file, config_text, read_config, write_config

Cause = Literal["accident", "absent"]


def mark_for_retry(name: str, cause: Cause = "accident") -> None:
    """`name` is that of the stage's file in build/config."""
    write_config(name, _marked(name, cause))


def configs_with_accidents() -> list[str]:
    names = (file.removesuffix(".json") for file in files_under(layout.CONFIG) if file.endswith(".json"))
    return [name for name in names if json.loads(config_file(name).read_bytes()).get("retry", [""])[0] == "accident"]


def run_cache_has_accident(name: str) -> bool:
    """Whether another job of this commit stored a result of the stage that met an accident."""
    digest = hashlib.md5(config_text(_marked(name, "accident")).encode(), usedforsecurity=False).hexdigest()
    cache = ask_dvc("cache", "dir")
    return bool(cache) and any(digest.encode() in entry.read_bytes() for entry in Path(cache).glob("runs/*/*/*"))


def _marked(name: str, cause: Cause) -> dict[str, object]:
    # With the commit, so that a fleet's jobs hand over this run's accident and not an earlier one.
    job = FleetJob.current()
    return {**read_config(name), "retry": [cause, job and job.commit]}
