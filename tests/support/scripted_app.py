"""Stands in for a team's test command, and for the test in their app. tests/rigs/loaders runs the real ones."""

import base64
import json
import zlib

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from litepick.targets.app.place import PLACES
from litepick.tflite.reader import read_graph
from tests.support.app_logs import log_of_load

DIES = "dies"
DEVICES = {
    "android": {"platform": "android", "model": "Pixel 8", "api_level": 34, "cores": 8},
    "ios": {"platform": "ios", "model": "iPhone15,2", "cores": 6},
}
MS = {"cpu": 30, "xnnpack": 10, "gpu": 4, "nnapi": 20, "metal": 6, "coreml": 2}


def lines_of(job_id, records, run="abc", size=720):
    """A record is a dict, or its bytes."""
    for number, record in enumerate(records):
        data = record if isinstance(record, bytes) else json.dumps(record).encode() + b"\n"
        pieces = [data[at : at + size] for at in range(0, len(data), size)]
        for part, piece in enumerate(pieces):
            body = f"{job_id} {run} {number} {part} {len(pieces)} {base64.b64encode(piece).decode()}"
            yield f"<litepick {body} {zlib.adler32(body.encode())}>\n"


class ScriptedApp:
    """Takes the place of `launch._run`. `jobs` has each launch's job, with each task's step spelt out.

    `script(task)` may give `DIES`, or fields that replace those of the answer; `nudge` is added to the outputs.
    `deliver(lines)` may change what the command prints.
    """

    def __init__(self, folder, platform):
        self.folder, self.place, self.device = folder, PLACES[platform], dict(DEVICES[platform])
        (folder / self.place.test).parent.mkdir(parents=True, exist_ok=True)
        (folder / self.place.test).touch()
        self.jobs, self.script, self.deliver = [], lambda task: None, lambda lines: lines
        self.most_tasks, self.most_launches, self.exit_code_on_death = None, None, 65

    def __call__(self, settings, tasks, output, variables):
        if len(self.jobs) == self.most_launches:
            return 1
        job_folder = self.folder / self.place.job
        job = json.loads((job_folder / "job.json").read_text())
        manifest = json.loads((job_folder / "manifest.json").read_text()) if job["tasks"] else {}
        for task in job["tasks"]:
            task |= manifest["platforms"][self.place.platform]["chain"][task["step"]]
        self.jobs.append(job)
        records, code, seen = [{"event": "hello", "version": 1, "device": self.device}], 0, set()
        for task in job["tasks"][: self.most_tasks]:
            records.append({"event": "begin"})
            if (changes := self.script(task) or {}) == DIES:
                code = self.exit_code_on_death
                break
            records.append(self._answer(job_folder, manifest["artifacts"][task["artifact"]], task, changes, seen))
        else:
            records.append({"event": "end"})
        output.write_text("".join(["Test Suite started\n", *self.deliver(list(lines_of(job["id"], records)))]))
        return code

    def _answer(self, folder, artifact, task, changes, seen):
        model, delegate, outputs = folder / artifact["path"], task["delegate"], []
        log = log_of_load(self.place.platform, delegate, len(read_graph(model).subgraph().nodes), seen)
        answer = {"event": "answer", "status": "ok", "log": log}
        if task["stretches"]:
            ms = changes.get("ms", MS[delegate] / task["options"]["threads"] ** 0.5)
            answer |= {"load_ms": 50, "memory_mb": 12, "warmup_ms": [3 * ms]}
            answer["stretches"] = [
                {"samples_ms": [ms, ms, 2 * ms], "runs": 300, "seconds": (at + 1) * task["seconds"]}
                | changes.get("each", {"thermal_state": "nominal"})
                for at in range(task["stretches"])
            ]
        else:
            nudge = changes.get("nudge", 0 if delegate in ("cpu", "xnnpack") else 1e-5)
            for files in task["samples"]:
                results = _run(model, artifact, {name: folder / file for name, file in files.items()})
                outputs += [(one + nudge).astype(one.dtype).tobytes() for one in results]
            answer["sizes"] = list(map(len, outputs))
        return json.dumps(answer | changes).encode() + b"\n" + b"".join(outputs)


def _run(model, artifact, files):
    inputs = {
        one["name"]: np.fromfile(files[one["name"]], one["dtype"]).reshape(one["shape"]) for one in artifact["inputs"]
    }
    results = Interpreter(str(model)).get_signature_runner()(**inputs)
    return [results[one["name"]] for one in artifact["outputs"]]
