"""LiteRT's real GPU accelerator, on software Vulkan."""

import numpy as np
import pytest

from litepick.config.delegate import DelegateSettings
from litepick.config.measure import MeasureSettings
from litepick.config.model import ModelSettings
from litepick.config.samples import SampleSettings
from litepick.core.files import sha256
from litepick.core.layout import SourceFolder
from litepick.records.candidate import Candidate
from litepick.stages.convert import prepare_source
from litepick.targets.bench import CandidateFailed
from litepick.targets.litert.bench import LiteRtBench
from litepick.targets.lock import FOLDER_VARIABLE
from tests.support.graphs import Net, build_model, classifier
from tests.support.measuring import Handover, entry, hand_over, index_of

pytestmark = pytest.mark.rig

BRIEF = {
    "settings": MeasureSettings(min_rounds=2, max_rounds=2, round_s=0.001),
    "delegates": DelegateSettings(cpu={"threads": 1}, xnnpack={"threads": 1}),
}
ON_GPU = Candidate(variant="fp32", delegate="gpu", options={"allow_fp16": False, "threads": 1})


@pytest.fixture(autouse=True)
def _own_locks(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "locks"))


@pytest.fixture(scope="module")
def bench():
    bench = LiteRtBench("software")
    assert bench.open().software_gpu
    yield bench
    bench.close()


def handed(folder, model, shape=(1, 4)):
    (folder / "model.tflite").write_bytes(model)
    rows = np.random.default_rng(0).normal(0, 2, (4, *shape)).astype("float32")
    return hand_over(folder, {"fp32": folder / "model.tflite"}, [{"x": row} for row in rows])


def on_gpu(result):
    return {one.candidate.options["allow_fp16"]: one for one in result.measurements if one.candidate.delegate == "gpu"}


def from_source(folder, path, samples=None):
    source = SourceFolder(folder / "source")
    record = prepare_source(ModelSettings(path=str(path), samples=samples and str(samples)), SampleSettings(), source)
    index = index_of(
        [entry("fp32", path=str(source.model), sha256=sha256(source.model))],
        signature=record.main_entry_point.signature,
        half_precision_safe=record.main_entry_point.half_precision.safe,
    )
    return Handover(index, source, folder / "state")


def test_a_software_adapter_is_used_only_when_asked_for():
    bench = LiteRtBench("auto")
    device = bench.open()
    bench.close()
    assert "gpu" not in device.delegates
    assert "llvmpipe" in device.missing["gpu"] and "gpu: software" in device.missing["gpu"]


def test_with_no_driver_the_gpu_is_missing_with_a_remedy(monkeypatch, tmp_path):
    monkeypatch.setenv("VK_ICD_FILENAMES", str(tmp_path / "none.json"))
    bench = LiteRtBench("software")
    assert "install its Vulkan driver" in bench.open().missing["gpu"]
    bench.close()


def test_it_gives_coverage_and_accuracy_at_both_precisions_and_no_timing(tmp_path):
    result = handed(tmp_path, classifier().build()).measure(LiteRtBench("software"), **BRIEF)
    found = on_gpu(result)
    assert sum(one.candidate.delegate == "gpu" for one in result.measurements) == 2
    assert {(one.outcome, one.coverage.delegated, len(one.rounds)) for one in found.values()} == {("ok", 3, 0)}
    assert found[False].accuracy.error < 1e-5 < found[True].accuracy.error


def test_half_overflow_is_wrong_at_fp16_and_right_at_fp32(tmp_path, test_data):
    model = test_data / "hard-models" / "half_overflow.keras"
    handover = from_source(tmp_path, model, model.with_suffix(".npz"))
    found = on_gpu(handover.measure(LiteRtBench("software"), **BRIEF))
    assert not handover.index.half_precision_safe
    assert (found[True].outcome, found[False].outcome) == ("inaccurate", "ok")
    assert found[False].accuracy.error < 1e-4


@pytest.mark.parametrize("weights", ["float32", "float16"])
def test_an_op_left_on_the_cpu_is_counted_and_named(tmp_path, bench, weights):
    net = Net()
    features = net.conv(net.conv(net.input("x", [1, 4, 4, 3]), 4, weights=weights), 4, weights=weights)
    net.output("y", net.op("LOCAL_RESPONSE_NORMALIZATION", [features], radius=1, bias=1.0, alpha=1.0, beta=0.5))
    coverage = bench.prove(handed(tmp_path, net.build(), (1, 4, 4, 3)).job(ON_GPU)).coverage
    assert (coverage.delegated, coverage.total) == (2, 3)
    assert [node.op for node in coverage.left_on_cpu] == ["LOCAL_RESPONSE_NORMALIZATION"]


def test_quantized_inputs_and_outputs_are_passed_as_real_values(tmp_path, bench):
    net = Net()
    net.output("y", net.op("RELU", [net.input("x", [1, 4], "int8", (0.1, -10))], version=2))
    job = handed(tmp_path, net.build()).job(ON_GPU)
    for sample, output in zip(job.samples, bench.prove(job).outputs, strict=True):
        np.testing.assert_allclose(output["y"], np.maximum(sample["x"], 0), atol=0.051)


def test_a_signature_of_which_the_gpu_takes_nothing_is_refused(tmp_path, bench):
    net = Net()
    x = net.input("x", [1, 4, 4, 3])
    net.output("y", net.op("LOCAL_RESPONSE_NORMALIZATION", [x], radius=1, bias=1.0, alpha=1.0, beta=0.5))
    other = classifier()
    other.signature = "other"
    for nets in ([net], [other, net]):
        with pytest.raises(CandidateFailed, match=r"refused.*LOCAL_RESPONSE_NORMALIZATION"):
            bench.prove(handed(tmp_path, build_model(nets), (1, 4, 4, 3)).job(ON_GPU))


def test_a_real_adapter_would_be_timed(tmp_path):
    taken_for_real = LiteRtBench("software")  # never opened, so it has not seen that the adapter is software
    found = taken_for_real.time(handed(tmp_path, classifier().build()).job(ON_GPU), 0.001, 3)
    taken_for_real.close()
    assert found.runs >= 3 and found.typical_ms > 0 and found.load_ms > 0


@pytest.mark.parametrize(
    ("name", "outcome"),
    [("movie_review_text", "ok"), ("mnist_lstm_stateful", "refused")],
)
def test_real_models_end_in_a_named_outcome(tmp_path, test_data, name, outcome):
    handover = from_source(tmp_path, test_data / "models" / f"{name}.tflite")
    found = on_gpu(handover.measure(LiteRtBench("software"), **BRIEF))[False]
    assert found.outcome == outcome, found.detail
    assert outcome == "ok" or "Variable tensors" in found.detail
