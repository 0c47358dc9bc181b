"""A `command` runner that answers from saved `benchmark_model` output, such as the iOS benchmark app's console.

    python -m litepick.targets.command.saved FOLDER JOB.json RESULT.json

That line, up to FOLDER, is a target's `command`, and FOLDER is its `watch`. FOLDER holds device.json, such as
{"platform": "ios", "model": "iPhone15,2", "delegates": ["coreml", "metal", "xnnpack"]}, and one whole log for each
candidate that was run. A candidate with no log ends as `unavailable`, and its detail in build/results/ gives the flags
to run its file in build/variants/ with, and the name to save the log under.

A log is one round, whose noise is taken as 25%. So a candidate must take about 1.4 times as long as another to lose to
it, and there is no sustained figure.

You can copy it as the start of a runner of your own. It takes only `read_text` from litepick, which also reads the
UTF-16 that PowerShell's `>` writes.
"""

import json
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

from litepick.core.files import read_text


def answer(job: dict[str, Any], folder: Path) -> dict[str, Any]:
    if job["action"] == "describe":
        device = folder / "device.json"
        if not device.is_file():
            return {"status": "absent", "detail": f"There is no {device}. Describe the device in it."}
        return {"status": "ok", "id": str(folder.resolve()), "device": json.loads(read_text(device))}
    name = file_name(job)
    if not (folder / name).is_file():
        return {"status": "unavailable", "detail": f"run it with {' '.join(job['flags'])} and save that as {name}"}
    return {"status": "ok", "log": read_text(folder / name)}


def file_name(job: dict[str, Any]) -> str:
    """Returns the name of a candidate's log.

    It holds the file's hash and every option, so that a log is never used for another file or other settings.
    """
    candidate = job["candidate"]
    options = ",".join(f"{key}={str(value).lower()}" for key, value in sorted(candidate["options"].items()))
    model = job["model"]
    file = f"{candidate['variant']}-{model['sha256'][:8]}" + f".{model['signature']}" * model["is_later_entry_point"]
    return quote(f"{file}.{candidate['delegate']}.{options}.txt", "=,")


if __name__ == "__main__":
    saved, job_file, result_file = map(Path, sys.argv[1:])
    result_file.write_text(json.dumps(answer(json.loads(job_file.read_bytes()), saved)))
