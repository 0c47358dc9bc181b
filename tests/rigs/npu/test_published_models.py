"""Published models, from a user's command to the bundle."""

import json
import shutil
from pathlib import Path

import pytest

from litepick.bundle.verify import verify
from litepick.core import layout
from litepick.core.worker import Worker
from litepick.project.init import init_project
from litepick.records.check import Check
from litepick.records.manifest import steps_of
from litepick.stages import bundle, check, configure, convert, quantize, select
from litepick.tflite.reader import read_graph
from tests.support.compiling import self_check_misses
from tests.support.projects import Project

pytestmark = pytest.mark.rig

SOCS = ["SM8650", "SM8750"]
LITERT_2 = "runtime.android=LiteRT 2.3"


def a_project(folder, model, samples=None):
    init_project(folder, str(model), samples and str(samples), None)
    params = folder / "params.yaml"
    chosen = {"variants": "[fp32]", "coreml": "[]", "targets": "[]", "platforms": "[android]", "policy": "priority"}
    kept = [line for line in params.read_text().splitlines() if line.partition(":")[0] not in chosen]
    params.write_text("\n".join([*kept, *(f"{key}: {value}" for key, value in chosen.items())]) + "\n")
    return Project(folder)


@pytest.fixture
def decide(tmp_path, test_data, monkeypatch):
    """The stages up to `bundle`, in this process, on the fewest rows: a picture takes the simulator seconds."""

    def run(model, photos=0):
        (tmp_path / "photos").mkdir()
        for photo in sorted((test_data / "models/photos").iterdir())[:photos]:
            shutil.copyfile(photo, tmp_path / "photos" / photo.name)
        project = a_project(tmp_path / "project", test_data / "models" / model, tmp_path / "photos" if photos else None)
        overrides = [LITERT_2, "runtime.socs=[SM8650]", "runtime.simulate_s=0.001"]
        project.edit("params.yaml", "overrides: []", f"overrides: {json.dumps(overrides)}")
        monkeypatch.chdir(project.folder)
        configure.run()
        convert.run()
        quantize.run("fp32")
        for stage in (check, select, bundle):
            stage.run()
        (compiled,) = (variant for variant in Check.read(layout.CHECK).variants.values() if variant.artifact.soc)
        return compiled, verify(layout.BUNDLE)

    return run


def test_the_keyword_model_leads_on_the_npu_of_two_chips(tmp_path, test_data):
    project = a_project(tmp_path / "project", test_data / "models/kws_dscnn_savedmodel")
    project.run("litepick", "run", LITERT_2, f"runtime.socs=[{','.join(SOCS)}]", "runtime.simulate_s=600")
    dist = project.folder / "dist"
    manifest = verify(dist)
    plan = manifest.platforms["android"]
    assert "npu" not in [step.delegate for step in plan.chain]
    assert [one.match for one in plan.device_classes] == [{"soc_model": [soc]} for soc in SOCS]
    for soc, one in zip(SOCS, plan.device_classes, strict=True):
        lead, *behind = one.chain
        artifact = manifest.artifacts[lead.artifact]
        assert (lead.delegate, behind[-1].delegate, lead.coverage, lead.latency_ms) == ("npu", "cpu", 1, None)
        assert (lead.evidence.accuracy, artifact.accuracy.status) == ("proxy", "passed")
        assert (artifact.soc, artifact.compiler) == (soc, lead.requires["npu_runtime"]) == (soc, "QAIRT 2.50.40")
        assert {step.artifact for step in behind} == {artifact.parent}
        graph = read_graph(dist / artifact.path)
        assert [node.op for node in graph.subgraph().nodes] == ["DISPATCH_OP"]
        assert soc.encode() in bytes(graph.metadata["LiteRtStamp"])
        assert_passes_its_self_check(dist, manifest, artifact)
    assert not list(dist.rglob("*.so"))


def test_ssd_ships_only_with_relu_folding_off(decide):
    variant, manifest = decide("ssd_mobilenet_v1_uint8.tflite", photos=12)
    assert [left.op for left in variant.coverage["npu"].left_on_cpu] == ["TFLite_Detection_PostProcess"]
    assert "answered wrongly" in variant.artifact.notes[0]
    (one,) = manifest.platforms["android"].device_classes
    shipped = manifest.artifacts[one.chain[0].artifact]
    assert (shipped.accuracy.status, shipped.compiler_options) == ("passed", {"qualcomm_use_fold_relu": False})
    assert any("simulated on only" in warning for warning in manifest.warnings)
    assert_passes_its_self_check(layout.BUNDLE, manifest, shipped)


def test_movenet_compiles_well_and_is_caught_answering_wrongly(decide):
    variant, manifest = decide("movenet_lightning_int8.tflite", photos=3)
    coverage = variant.coverage["npu"]
    assert (coverage.delegated, coverage.total, coverage.partitions) == (153, 157, 5)
    assert [left.op for left in coverage.left_on_cpu] == ["FLOOR_DIV", "PACK"] * 2
    assert all(left.layer and "int32" in left.reason for left in coverage.left_on_cpu)
    assert variant.accuracy.status == "failed"
    assert_no_npu(manifest, "inaccurate")


def test_a_refused_model_costs_only_that_candidate(decide):
    variant, manifest = decide("mnist_lstm_stateful.tflite")
    assert "Variable tensors" in variant.artifact.reason
    assert_no_npu(manifest, "not_built")


def assert_passes_its_self_check(folder, manifest, artifact):
    """Or the app would pass over the step."""
    assert artifact.self_check
    with Worker(600) as worker:
        assert not worker.call(self_check_misses, folder / artifact.path, manifest.model.signature, artifact)


def assert_no_npu(manifest, reason):
    plan = manifest.platforms["android"]
    assert "npu" not in {step.delegate for step in steps_of(plan)}
    assert [artifact.soc for artifact in manifest.artifacts.values()] == [None]
    assert [one.reason for one in plan.rejected if one.delegate == "npu"] == [reason]
    assert any("NPU of SM8650" in warning for warning in manifest.warnings)
    assert not Path(layout.BUNDLE, "ai_pack").exists()
