from pathlib import Path

import pytest

from litepick.backends.app_coverage import predicted_coverage
from litepick.core import layout
from litepick.core.files import sha256
from litepick.records.artifact import Artifact
from litepick.records.check import Check, Index
from litepick.stages import check, configure, convert, coreml, quantize
from tests.support.graphs import Net, classifier
from tests.support.jobs import candidate


def build(project, *variants):
    project.edit("params.yaml", "[fp32, fp16]", f"[{', '.join(variants)}]")
    configure.run()
    convert.run()
    coreml.run()
    for name in variants:
        quantize.run(name)


def replace_file(name, net):
    folder = layout.ArtifactFolder(layout.VARIANTS / name)
    artifact = Artifact.read(folder.record)
    file = net.write(folder.root / artifact.file)
    artifact.model_copy(update={"sha256": sha256(file)}).write(folder.record)


def checked():
    check.run()
    return Check.read(layout.CHECK).variants, {entry.name: entry for entry in Index.read(layout.INDEX).variants}


def test_only_distinct_accurate_variants_that_run_reach_a_device(project):
    for name in ("twin", "wrong", "broken"):
        Path(f"conf/variant/{name}.yaml").write_text("precision: fp32\n")
    build(project, "fp32", "twin", "wrong", "broken")
    replace_file("wrong", classifier(seed=5))
    net = Net()
    replace_file("broken", net.output("scores", net.op("Unheard", [net.input("x", [1, 4])], [1, 3])))
    variants, index = checked()
    assert list(index) == ["fp32", "mlmodel"]
    assert variants["twin"].same_as == "fp32"
    assert variants["wrong"].accuracy.status == "failed"
    assert variants["broken"].cannot_run.keys() == {"cpu", "xnnpack"}
    assert "Unheard" in variants["broken"].accuracy.detail


@pytest.mark.parametrize("integer_io", [False, True])
def test_int8_is_kept_from_core_ml_and_int8_edges_from_swift(project, integer_io):
    Path("conf/variant/small.yaml").write_text(f"precision: int8\ninteger_io: {integer_io}\n")
    build(project, "small")
    variants, index = checked()
    assert index["small"].excluded == ["coreml"]
    assert ("ios" in variants["small"].unfit_for) == integer_io


def test_each_configured_option_that_changes_coverage_gets_its_prediction(project):
    project.edit("conf/delegate/coreml.yaml", "partition: [2]", "partition: [2, 9]")
    build(project, "fp32")
    net = Net()
    hidden = net.dense(net.dense(net.input("x", [1, 4]), 8), 3)
    replace_file("fp32", net.output("scores", net.op("SIN", [hidden])))
    check.run()
    found = Check.read(layout.CHECK)
    counts = [predicted_coverage(found, candidate("coreml", min_nodes_per_partition=n)).delegated for n in (2, 9)]
    assert counts == [2, 0]
    assert found.app_runtimes["android"] == "LiteRT 1.4"


@pytest.mark.parametrize("budget", [None, 5])
def test_a_download_budget_is_held_to_the_exact_size(project, budget):
    if budget:
        project.edit("params.yaml", "overrides: [", f"overrides: [policy.budget_download_mb={budget}, ")
    build(project, "fp32")
    record = layout.ArtifactFolder(layout.VARIANTS / "fp32").record
    exact = Artifact.read(record)
    exact.model_copy(update={"download_bytes": 1}).write(record)  # an estimate that is far too low
    assert checked()[0]["fp32"].artifact.download_bytes == (exact.download_bytes if budget else 1)
