"""A phone that runs a compiled sample app. The real LiteRT runs each file, on a clock that only inferences move.

Accelerators round differently, the runtimes log as they do on a phone, and a candidate can be killed or hung.
"""

import base64
import json
import subprocess
import time
from pathlib import Path

import numpy as np

from litepick.tflite.reader import read_graph
from tests.support.app_logs import log_of_load
from tests.support.runtimes import on_compiled_model, on_interpreter

MS = {"cpu": 30, "xnnpack": 10, "gpu": 4, "nnapi": 20, "metal": 6, "coreml": 2, "coreml_native": 8}
MEMORY_MB = 24


class Device:
    """`setup` has `platform`, `command`, `folder`, `environment`, and may have these.

    `faults`: for a name such as `gpu fp16`, `killed`, `hung`, `wrong`, or `idle` for one that takes no node and logs
    nothing. `core_ml`: a .tflite that answers for the Core ML models. `state`: heat and power saving.
    """

    def __init__(self, setup):
        self._setup, self._folder = setup, Path(setup["folder"])
        self._open, self._seen, self._clock_ms, self._fp16 = {}, set(), 0, False

    def launch(self, *arguments, **variables):
        """Relays what the app prints, and says whether it ended well."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        words, environment = [*self._setup["command"], *arguments], self._setup["environment"] | variables
        self._note("launch")
        with subprocess.Popen(words, cwd=self._folder, env=environment, **pipes) as self._app:
            for line in self._app.stdout:
                call = json.loads(line) if line.startswith("{") else {}
                if "call" not in call:
                    print(line, end="", flush=True)
                elif (reply := getattr(self, f"_on_{call['call']}")(call)) is not None:
                    state = {"clock_ms": self._clock_ms, "memory_mb": MEMORY_MB * len(self._open), "temperature": 300}
                    reply["state"] = state | self._setup.get("state", {})
                    print(json.dumps(reply), file=self._app.stdin, flush=True)
        return self._app.returncode == 0

    def _note(self, event):
        with (self._folder / "events.txt").open("a") as events:
            print(time.monotonic(), event, file=events)

    def _on_launched(self, call):
        return {}

    _on_compile = _on_launched

    def _on_create(self, call):
        settings = {key: str(value).lower() for key, value in call["settings"].items()}
        self._fp16 = "true" in map(settings.get, ["precisionLossAllowed", "isPrecisionLossAllowed", "allowFp16"])
        return {"id": -1}

    def _on_open(self, call):
        delegate = call.get("delegate") or ("xnnpack" if call["xnnpack"] else "cpu")
        name = " ".join(filter(None, [delegate, call.get("units"), "fp16" if self._fp16 else None]))
        fault, self._fp16 = self._setup.get("faults", {}).get(name), False
        self._note(name)
        if fault == "killed":
            return self._app.kill()
        if fault == "hung":
            return None
        model = base64.b64decode(call["model"]) if "model" in call else Path(self._setup["core_ml"]).read_bytes()
        if fault != "idle":
            self._log(
                log_of_load(self._setup["platform"], delegate, len(read_graph(model).subgraph().nodes), self._seen)
            )
        run = on_compiled_model(model, ["CPU"]) if "accelerators" in call else on_interpreter(model)
        on_cpu = delegate in ("cpu", "xnnpack") or call.get("units") == "cpuOnly" or fault == "idle"
        number = max(self._open, default=0) + 1
        self._open[number] = run, MS[delegate], 1 if on_cpu else -1 if fault == "wrong" else 1 + 1e-5
        return {"id": number, "padding": 3}

    def _log(self, text):
        android = self._setup["platform"] == "android"
        with (self._folder / "stderr" if android else Path(f"/proc/{self._app.pid}/fd/2")).open("a") as stream:
            stream.write(text)

    def _on_run(self, call):
        run, ms, factor = self._open[call["id"]]
        self._clock_ms += ms
        outputs = run({name: base64.b64decode(text) for name, text in call["inputs"].items()}, call["signature"])
        outputs = {name: np.asarray(values * factor, values.dtype) for name, values in outputs.items()}
        return {
            "outputs": {name: base64.b64encode(values).decode() for name, values in outputs.items()},
            "elements": {name: values.size for name, values in outputs.items()},
        }

    def _on_close(self, call):
        self._open.pop(call["id"], None)
        self._note("close")
        return {}
