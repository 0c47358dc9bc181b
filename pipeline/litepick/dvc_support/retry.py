"""Makes DVC run a stage again if its result came from an accident or an absent device, and not from the model.

The stage adds a mark to its own file in build/config. DVC hashes a stage's dependencies after the stage has run, so
dvc.lock and the run cache store the result under the hash of the marked file. The next `configure`, in any clone,
writes the file without the mark, and so DVC finds no result for it.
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
    """Changes a stage's config so that DVC runs the stage again.

    `name` is the name of the stage's file in build/config, as `config_name` gives it.
    """
    write_config(name, _config_with_mark(name, cause))


def configs_with_accidents() -> list[str]:
    names = (file.removesuffix(".json") for file in files_under(layout.CONFIG) if file.endswith(".json"))
    return [name for name in names if json.loads(config_file(name).read_bytes()).get("retry", [""])[0] == "accident"]


def run_cache_has_accident(name: str) -> bool:
    """Returns whether another job of this commit ran the stage, had an accident, and stored the result."""
    marked = config_text(_config_with_mark(name, "accident"))
    digest = hashlib.md5(marked.encode(), usedforsecurity=False).hexdigest()
    cache = ask_dvc("cache", "dir")
    return bool(cache) and any(digest.encode() in entry.read_bytes() for entry in Path(cache).glob("runs/*/*/*"))


def _config_with_mark(name: str, cause: Cause) -> dict[str, object]:
    # The mark includes the commit, so that a fleet's jobs never take an accident from the run of another commit.
    job = FleetJob.current()
    return {**read_config(name), "retry": [cause, job and job.commit]}
