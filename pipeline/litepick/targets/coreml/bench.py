"""Adds `coreml_native` to a bench whose machine turns out to be a Mac with coremltools."""

import hashlib
import io
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from litepick.backends.coreml_native import BACKEND
from litepick.core.worker import is_accident
from litepick.records.coverage import Coverage, LeftOnCpu
from litepick.records.measurement import Device, Outcome, Round
from litepick.targets.bench import Bench, BenchJob, CandidateFailed, Conditions, LinkDropped, Proof
from litepick.targets.connections.base import KILLED, TimedOut
from litepick.targets.coreml.features import features_of
from litepick.targets.machine import Machine
from litepick.targets.rounds import round_of

ALSO_DEPENDS_ON = ("on_mac.py",)  # for the stages' fingerprints
_SCRIPT = Path(__file__).with_name("on_mac.py")
_IMPORT_S = 120  # coremltools imports TensorFlow and PyTorch where it finds them
_CPU = "MLCPUComputeDevice"
_MAX_WARMUPS_KEPT = 10


class WithCoreMl:
    def __init__(self, bench: Bench, machine: Machine, python: str) -> None:
        self._bench = bench
        self._machine = machine
        self._python = python
        self._archives: dict[str, str] = {}

    def identify(self) -> str:
        return self._bench.identify()

    def open(self) -> Device:
        device = self._bench.open()
        if device.platform != "macos":
            return device
        self._archives.clear()
        if "/" in self._python:
            self._python = self._machine.connection.absolute(self._python)
        try:
            version = self._ask({"action": "describe"}, 0)["version"]
        except CandidateFailed as failure:
            if failure.accident:
                raise LinkDropped(failure.detail) from failure  # makes the caller try again
            why = f"it needs coremltools: install that on the Mac, or set `python` ({failure.detail})"
            return device.model_copy(update={"missing": device.missing | {BACKEND.name: why}})
        return device.model_copy(
            update={
                "delegates": [BACKEND.name, *device.delegates],
                "missing": {delegate: why for delegate, why in device.missing.items() if delegate != BACKEND.name},
                "runtime": ", ".join(filter(None, (device.runtime, f"coremltools {version}"))),
            }
        )

    def prove(self, job: BenchJob) -> Proof:
        if job.candidate.delegate != BACKEND.name:
            return self._bench.prove(job)
        store, outputs = self._machine.store, features_of(job.artifact)[1]
        file = store.scratch("outputs")
        request = {"action": "prove", "outputs": [feature.converted.name for feature in outputs], "outputs_file": file}
        placement = self._ask(self._request(job) | request, job.timeout_s * len(job.samples))["placement"]
        with np.load(io.BytesIO(store.get(file))) as arrays:
            rows = [
                {
                    feature.source.name: feature.from_core_ml(arrays[f"{sample}_{index}"])
                    for index, feature in enumerate(outputs)
                }
                for sample in range(len(job.samples))
            ]
        return Proof(_coverage(placement, job.candidate.options["compute_units"] == "cpu_only"), rows)

    def time(self, job: BenchJob, seconds: float, min_runs: int) -> Round | None:
        if job.candidate.delegate != BACKEND.name:
            return self._bench.time(job, seconds, min_runs)
        request = {"action": "time", "seconds": seconds, "min_runs": min_runs}
        result = self._ask(self._request(job) | request, job.timeout_s + seconds)
        warmup = result["warmup_ms"][:_MAX_WARMUPS_KEPT]
        start = {"load_ms": result["load_ms"], "first_ms": warmup[0], "warmup_ms": warmup}
        return round_of(result["samples_ms"]).model_copy(update=start)

    def conditions(self) -> Conditions:
        return self._bench.conditions()

    def close(self) -> None:
        self._bench.close()
        self._machine.close()

    def _request(self, job: BenchJob) -> dict[str, Any]:
        inputs = features_of(job.artifact)[0]
        arrays: dict[str, Any] = {
            f"{number}_{index}": feature.for_core_ml(sample[feature.source.name])
            for number, sample in enumerate(job.samples)
            for index, feature in enumerate(inputs)
        }
        packed = io.BytesIO()
        np.savez(packed, **arrays)
        return {
            "archive": self._archive(job),
            "model": Path(job.artifact.path).name,
            "compute_units": job.candidate.options["compute_units"],
            "inputs": [feature.converted.name for feature in inputs],
            "inputs_file": self._machine.store.put_bytes(packed.getvalue()),
            "samples": len(job.samples),
        }

    def _archive(self, job: BenchJob) -> str:
        """Sends the model to the Mac as a zip, and returns the zip's name there.

        A zip is needed because a .mlpackage is a folder, and because Core ML recognises a model by the suffix of its
        name.
        """
        model = Path(job.artifact.path)
        key = hashlib.sha256(f"{model.name} {job.artifact.sha256}".encode()).hexdigest()
        if key not in self._archives:
            with tempfile.TemporaryDirectory() as folder:
                archive = shutil.make_archive(f"{folder}/model", "zip", model.parent, model.name)
                self._archives[key] = self._machine.store.put(Path(archive), key)
        return self._archives[key]

    def _ask(self, request: dict[str, Any], limit_s: float) -> dict[str, Any]:
        store = self._machine.store
        files = [store.put_bytes(_SCRIPT.read_bytes()), store.put_bytes(json.dumps(request).encode())]
        try:
            finished = store.run([self._python, *files, store.scratch("result")], limit_s + _IMPORT_S)
        except TimedOut as error:
            raise CandidateFailed("timed_out", str(error)) from error
        if finished.exit_code:
            outcome: Outcome = "crashed" if finished.exit_code > KILLED else "failed"
            raise CandidateFailed(outcome, finished.last_line, is_accident(finished.exit_code))
        return dict(json.loads(store.get(store.scratch("result"))))


def _coverage(placement: list[dict[str, Any]] | None, cpu_only: bool) -> Coverage | None:
    """Counts the ops that Core ML plans to run on the requested compute units. Returns None if there is no plan."""
    if not placement:
        return None
    if cpu_only:
        return Coverage("measured", len(placement), len(placement), compute_share=1.0)
    on_cpu = {index: op for index, op in enumerate(placement) if op["device"] == _CPU}
    if len(on_cpu) == len(placement):
        raise CandidateFailed("refused", "Core ML places every op on the CPU")
    cost = sum(op["cost"] or 0 for op in placement)
    return Coverage(
        "measured",
        len(placement) - len(on_cpu),
        len(placement),
        compute_share=1 - sum(op["cost"] or 0 for op in on_cpu.values()) / cost if cost else None,
        left_on_cpu=tuple(LeftOnCpu(index, op["op"], "Core ML prefers the CPU") for index, op in on_cpu.items()),
    )
