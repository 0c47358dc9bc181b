"""Runs a Core ML model. This script is copied to the Mac, so it needs only coremltools, numpy and Python 3.9.

    python on_mac.py REQUEST.json RESULT.json

Tensors travel as arrays named `<sample>_<position>` in .npz files, because a feature's name may be anything.
"""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np

_WARMUP_RUNS = 3
_MAX_WARMUP_S = 0.5


def main(request_file: str, result_file: str) -> None:
    request = json.loads(Path(request_file).read_text())
    if request["action"] == "describe":
        result = {"version": ct.__version__}
    else:
        with tempfile.TemporaryDirectory() as folder:
            shutil.unpack_archive(request["archive"], folder, "zip")
            model = str(Path(folder, request["model"]))
            units = getattr(ct.ComputeUnit, request["compute_units"].upper())
            result = {"prove": prove, "time": measure}[request["action"]](model, units, request)
    Path(result_file).write_text(json.dumps(result))


def prove(path: str, units: Any, request: dict[str, Any]) -> dict[str, Any]:
    model = ct.models.MLModel(path, compute_units=units)
    predictions = [model.predict(feed) for feed in _feeds(request)]
    arrays: dict[str, Any] = {
        f"{sample}_{position}": prediction[name]
        for sample, prediction in enumerate(predictions)
        for position, name in enumerate(request["outputs"])
    }
    with Path(request["outputs_file"]).open("wb") as file:
        np.savez(file, **arrays)
    return {"placement": _placement(model, units)}


def measure(path: str, units: Any, request: dict[str, Any]) -> dict[str, Any]:
    start = time.perf_counter()
    model = ct.models.MLModel(path, compute_units=units)
    load_ms = (time.perf_counter() - start) * 1000
    feed = next(_feeds(request))
    warmup = _timings(model, feed, min(request["seconds"] / 2, _MAX_WARMUP_S), _WARMUP_RUNS)
    samples = _timings(model, feed, request["seconds"], request["min_runs"])
    return {"load_ms": load_ms, "warmup_ms": warmup, "samples_ms": samples}


def _feeds(request: dict[str, Any]) -> Iterator[dict[str, Any]]:
    with np.load(request["inputs_file"]) as arrays:
        for sample in range(request["samples"]):
            yield {name: arrays[f"{sample}_{position}"] for position, name in enumerate(request["inputs"])}


def _timings(model: Any, feed: dict[str, Any], seconds: float, runs: int) -> list[float]:
    timings: list[float] = []
    end = time.perf_counter() + seconds
    while len(timings) < runs or time.perf_counter() < end:
        start = time.perf_counter()
        model.predict(feed)
        timings.append((time.perf_counter() - start) * 1000)
    return timings


def _placement(model: Any, units: Any) -> list[dict[str, Any]] | None:
    """Returns where Core ML plans to run each op, or None before macOS 14.4."""
    try:
        from coremltools.models.compute_plan import MLComputePlan

        plan = MLComputePlan.load_from_path(model.get_compiled_model_path(), units)
    except (ImportError, RuntimeError, ValueError):
        return None
    return [
        {"op": op, "device": type(usage.preferred_compute_device).__name__, "cost": cost and cost.weight}
        for op, usage, cost in _planned_ops(plan)
        if usage is not None  # a constant runs nowhere
    ]


def _planned_ops(plan: Any) -> Iterator[tuple[str, Any, Any]]:
    structure = plan.model_structure
    for layer in structure.neuralnetwork.layers if structure.neuralnetwork else ():
        yield layer.type, plan.get_compute_device_usage_for_neuralnetwork_layer(layer), None
    for op in structure.program.functions["main"].block.operations if structure.program else ():
        usage = plan.get_compute_device_usage_for_mlprogram_operation(op)
        yield op.operator_name, usage, plan.get_estimated_cost_for_mlprogram_operation(op)


if __name__ == "__main__":
    main(*sys.argv[1:])
