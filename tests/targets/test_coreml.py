"""The script for the Mac runs for real, against a stand-in for the part of coremltools that needs Apple's runtime."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from litepick.config.target import TargetSettings
from litepick.core.files import sha256
from litepick.core.layout import ArtifactFolder, SourceFolder
from litepick.records.artifact import Artifact
from litepick.records.check import IndexEntry
from litepick.records.source import HalfPrecision, SampleInfo, TensorSpec
from litepick.targets.bench import BenchJob, CandidateFailed
from litepick.targets.runners import bench_for
from tests.support.benchmark_logs import MAC_FLAGS, ScriptedTool, play_a_mac
from tests.support.entry_points import a_source, change_entry_point
from tests.support.jobs import AWKWARD, candidate

STAND_IN = Path(__file__).parents[1] / "support/coremltools_on_a_mac.py"


def tensors(name, shape, dtype="float32"):
    return [TensorSpec(name=name, shape=shape, dtype=dtype)]


@pytest.fixture
def mac(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    play_a_mac(monkeypatch, tmp_path / "bin")
    Path("site").mkdir()
    shutil.copy(STAND_IN, "site/coremltools.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    a_source(
        name="model",
        source_sha256="0",
        format="keras",
        signature="serving_default",
        inputs=tensors("my input", [1, 2], "int64"),
        outputs=tensors("my/output", [1, 2]),
        samples=SampleInfo(kind="real", evaluation_rows=2, calibration_rows=0),
        half_precision=HalfPrecision(safe=True, detail=""),
    ).write(SourceFolder().record)
    tool = ScriptedTool(tmp_path / "tool", MAC_FLAGS)
    return bench_for("mac", TargetSettings(installed_benchmark_model=str(tool.path)))


def job_placed(devices, compute_units="all"):
    folder = ArtifactFolder(Path("build/coreml/mlpackage"))
    package = folder.root / f"{AWKWARD}.mlpackage"
    package.mkdir(parents=True)
    (package / "devices.json").write_text(json.dumps(devices))
    interface = {"inputs": tensors("my_input", [1, 2], "int32"), "outputs": tensors("my_output", [2])}
    Artifact(name="mlpackage", format="mlpackage", status="built", **interface).write(folder.record)
    entry = IndexEntry(name="fp32", format="mlpackage", precision="fp16", path=str(package), sha256=sha256(package))
    samples = [{"my input": np.array([[1, 2]])}, {"my input": np.array([[3, 4]])}]
    return BenchJob(candidate("coreml_native", compute_units=compute_units), entry, "serving_default", samples, 120)


def test_the_converted_model_gives_outputs_placement_and_timings(mac):
    device = mac.open()
    assert device.delegates[0] == "coreml_native"
    assert device.runtime.endswith("coremltools 9.0")
    job = job_placed([None, "NeuralEngine", "GPU", "NeuralEngine", "CPU"])
    proof = mac.prove(job)
    assert [row["my/output"].tolist() for row in proof.outputs] == [[[2, 4]], [[6, 8]]]
    assert (proof.coverage.delegated, proof.coverage.total, proof.coverage.compute_share) == (3, 4, 0.75)
    found = mac.time(job, 0.001, 5)
    assert found.runs >= 5
    assert found.first_ms == found.warmup_ms[0]


def test_a_quantized_output_is_read_as_real_values(mac):
    output = TensorSpec(name="my/output", shape=[1, 2], dtype="uint8", quantization={"scale": 0.5, "zero_point": 2})
    change_entry_point(SourceFolder(), outputs=[output])
    assert [row["my/output"].tolist() for row in mac.prove(job_placed(None)).outputs] == [[[0, 1]], [[2, 3]]]


def test_an_accelerator_that_gets_no_op_is_refused(mac):
    with pytest.raises(CandidateFailed, match="refused"):
        mac.prove(job_placed(["CPU", "CPU"], "cpu_and_ne"))


def test_the_cpu_counts_when_it_was_asked_for(mac):
    assert mac.prove(job_placed(["CPU", "CPU"], "cpu_only")).coverage.share == 1


def test_a_macos_with_no_compute_plan_gives_no_count(mac):
    assert mac.prove(job_placed(None)).coverage is None


def test_a_model_that_does_not_load_is_a_finding(mac):
    job = job_placed([])
    Path(job.artifact.path, "devices.json").write_text("not a model")
    with pytest.raises(CandidateFailed, match=r"failed.*JSONDecodeError"):
        mac.prove(job)
