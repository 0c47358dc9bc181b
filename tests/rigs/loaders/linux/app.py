"""As App.kt and main.swift, for the Python loader, whose runtime, clock and sensors are passed to the test."""

import base64
import itertools
import json
import os
import sys
import threading
import types
from pathlib import Path

import numpy as np

sys.path.insert(0, "model")
import litepick_model as loader

state = {}


def call(name, **arguments):
    print(json.dumps({"call": name} | arguments), flush=True)
    reply = json.loads(input())
    state.update(reply.get("state", {}))
    if "error" in reply:
        raise RuntimeError(reply["error"])
    return reply


class Runtime:
    id = None

    def __init__(self, file, signatures, step, weight_cache=None):
        self.artifact, self.read = manifest["artifacts"][step["artifact"]], []
        self.delegate_id = call("create", delegate="gpu", settings={})["id"] if step["delegate"] == "gpu" else None
        model = base64.b64encode(file.read_bytes()).decode()
        delegate = "gpu" if step["delegate"] == "gpu" else None
        self.id = call("open", model=model, delegate=delegate, xnnpack=step["delegate"] != "cpu")["id"]

    def run(self, signature, inputs):
        return self.run_in_place(signature, inputs, list(self._types(signature)))

    def run_in_place(self, signature, inputs, outputs):
        raw = {name: base64.b64encode(values).decode() for name, values in inputs.items()}
        results = call("run", id=self.id, signature=signature, inputs=raw, read=self.read)["outputs"]
        self.read, types = outputs, self._types(signature)
        return {name: np.frombuffer(base64.b64decode(results[name]), types[name]) for name in outputs}

    def _types(self, signature):
        described = self.artifact["entry_points"].get(signature, self.artifact)
        return {spec["name"]: spec["dtype"] for spec in described["outputs"]}

    def __del__(self):
        for part in (self.id, getattr(self, "delegate_id", None)):
            if part is not None:
                call("close", id=part)


def write(model, question):
    if "texts" in question:
        data = tuple(question["texts"]) if len(question["texts"]) > 1 else question["texts"][0]
    else:
        dtype = "int16" if "int16" in question else "float32"
        data = np.frombuffer(base64.b64decode(question[dtype]), dtype).reshape(-1, question["channels"])
    if question["method"] != "generate":
        return np.asarray(getattr(model, question["method"])(data)).tolist()
    arguments = {"rate": question.get("rate"), "max_tokens": question["max_tokens"]}
    answer, checks = {"pieces": []}, itertools.count()

    def again():
        answer["second"] = or_message(lambda: model.generate(data, **arguments))

    def start_other():
        other.start()
        other.join(0.2)

    def on_text(piece):
        assert threading.current_thread() is threading.main_thread()
        answer["pieces"].append(piece)
        if len(answer["pieces"]) == 1 and (action := question["at_first_piece"]):
            {"close": model.close, "generate": again, "generate on another thread": start_other}[action]()

    other = threading.Thread(target=again)
    answer["text"] = model.generate(
        data,
        on_text=on_text if question["stream"] else None,
        cancelled=lambda: next(checks) == question["cancel_after"],
        **arguments,
    )
    if other.ident:
        other.join()
    return answer


def or_message(work, *arguments):
    try:
        return work(*arguments)
    except ValueError as error:
        return str(error)


manifest = json.loads(Path("model/manifest.json").read_bytes())
loader._CpuRuntime = loader._CompiledRuntime = Runtime
loader.time = types.SimpleNamespace(perf_counter=lambda: state.get("clock_ms", 0) / 1000)
loader._is_hot = lambda: state.get("thermal", 0) >= 2
loader._is_saving_power = lambda: state.get("saving_power", False)
loader._memory_mb = lambda: state.get("memory_mb", 0)
loader._machine_model = lambda: os.environ["MODEL"]
loader._os_build = lambda: [os.environ["OS_BUILD"]]

where = {"state": "state", "app_version": os.environ["APP_VERSION"]}
with loader.LitepickModel("model", **where) as model:
    found = {"skipped": model.skipped, "device_class": model.device_class, "tuned": model.tuned}
    found["decode_delegate"] = model.decode_step and model.decode_step["delegate"]
    work = call("loaded", delegate=model.step["delegate"], options=model.step["options"], **found)
    for row in work["rows"]:
        call("answered", outputs={name: values.tolist() for name, values in model.run(row).items()})
    for question in work["questions"]:
        call("asked", answer=or_message(write, model, question))
    for _ in range(work["tunings"]):
        seconds = call("tuning")["seconds"]
        record = loader.LitepickModel.tune("model", seconds=seconds, cancelled=lambda: state.get("cancelled"), **where)
        call("tuned", record=json.dumps(record))
