"""The GPU rules for LiteRT 2 against the accelerator that they describe."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from litepick.backends.predict import Prediction, predict, rules_for
from litepick.targets.bench import CandidateFailed
from litepick.targets.litert.bench import LiteRtBench
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.writer import save_graph
from litepick.variants.rewrite.model import rewrite_model
from tests.support import gpu_selection
from tests.support.gpu_faults import FAULTY, faulty_net, projection_shortcut
from tests.support.graphs import SIGNATURE
from tests.support.jobs import job_for
from tests.support.random_graphs import STEPS, RandomGraph
from tests.support.random_nets import FLOAT_STEPS, QUANTIZED_STEPS
from tests.support.sources import source_folder
from tests.support.typed_nets import TYPED_STEPS, TypedNet
from tests.support.variants import Variant

pytestmark = pytest.mark.rig

SPLIT = re.compile(r"(\d+|No) operations will run on the GPU, and (?:the remaining|all) (\d+) operations")
# The runtime stops at their custom ops or variable tensors, before the accelerator selects anything.
CANNOT_LOAD = {"face_landmark_custom_ops", "mnist_lstm_stateful", "wiki40b_lm_flex"}


@pytest.fixture(scope="module")
def bench():
    bench = LiteRtBench("software")
    assert bench.open().software_gpu
    yield bench
    bench.close()


def real_splits(paths):
    """For each file, (on the GPU, on the CPU) of each subgraph that was not taken whole. None if it did not load."""
    done = subprocess.run([sys.executable, gpu_selection.__file__, *paths], capture_output=True, text=True, check=True)
    assert "Selected adapter" in done.stderr
    for log in done.stderr.split("== next model")[1:]:
        splits = sorted((int(taken.replace("No", "0")), int(left)) for taken, left in SPLIT.findall(log))
        yield None if "== not loaded" in log else splits


def predicted_splits(path):
    found = Prediction(read_graph(path), rules_for("gpu", compiled_model=True), None)
    splits = ((len(found.selected[one.index]), len(one.nodes)) for one in found.graph.subgraphs)
    return sorted((taken, total - taken) for taken, total in splits if taken < total)


def on_the_gpu(path):
    return predict(read_graph(path), "gpu", compiled_model=True)


def run_both(bench, path, original=None):
    """The accelerator's coverage, and whether its outputs are those of the built-in kernels."""
    job, random = job_for(path, "gpu", samples=1, allow_fp16=False), np.random.default_rng(0)
    row = {
        name: random.normal(0, 1, x.shape).astype(x.dtype) if x.dtype == "float32" else x % 2
        for name, x in job.samples[0].items()
    }
    proof = bench.prove(replace(job, samples=[row]))
    expected = Session(original or path, SIGNATURE, xnnpack=False).run(row)
    tolerance = 0.05 if any(x.quantization for x in read_graph(path).subgraph().tensors) else 2e-3
    return proof.coverage, all(
        np.allclose(proof.outputs[0][name], want, rtol=0, atol=tolerance * max(np.abs(want).max(), 1))
        for name, want in expected.items()
    )


def test_counts_are_the_accelerators_on_every_shared_model(test_data):
    paths = sorted(test_data.rglob("*.tflite"))
    real = dict(zip(paths, real_splits(paths), strict=True))
    assert {path.stem for path, splits in real.items() if splits is None} == CANNOT_LOAD
    loaded = [path for path in paths if path.stem not in CANNOT_LOAD]
    assert {path.name: predicted_splits(path) for path in loaded} == {path.name: real[path] for path in loaded}
    # They have integer 1 x 1 convolutions, which are grouped in the first and strided in the second.
    failing = [path.stem for path in loaded if on_the_gpu(path).expected_to_fail]
    assert failing == ["lyra_encoder_stateful", "resnet8_cifar10_int8"]
    assert all(on_the_gpu(path).warnings for path in paths if path not in loaded)


def test_counts_are_the_accelerators_on_quantized_and_branching_graphs(tmp_path):
    nets = [RandomGraph(seed, STEPS).net for seed in range(50)]
    nets += [TypedNet(seed, QUANTIZED_STEPS, 2, ("int8", "uint8")[seed % 2]).net for seed in range(30)]
    paths = [net.write(tmp_path / f"{place}.tflite") for place, net in enumerate(nets)]
    paths = [path for path in paths if not on_the_gpu(path).expected_to_fail]  # it may crash on the others
    assert len(paths) > 50
    assert [predicted_splits(path) for path in paths] == list(real_splits(paths))


@pytest.mark.parametrize("step", [*FLOAT_STEPS, *TYPED_STEPS])
def test_a_graph_with_no_warning_is_counted_and_computed_rightly_before_and_after_rewriting(bench, tmp_path, step):
    for seed in range(2):
        random = TypedNet(sum(map(ord, step)) * 10 + seed, [step], leading=[1] * seed)
        paths = [random.net.write(tmp_path / f"{seed}.tflite")]
        if found := rewrite_model(paths[0], {"gpu": {}}, (2, 17), spare_cpu=False, compiled_model=True):
            paths.append(tmp_path / f"{seed}-rewritten.tflite")
            save_graph(found.graph, paths[1])
        for path in paths:
            if (predicted := on_the_gpu(path)).warnings:
                continue
            if not predicted.delegated:
                with pytest.raises(CandidateFailed, match="took no node"):
                    run_both(bench, path)
                continue
            measured, is_right = run_both(bench, path, paths[0])
            assert (measured.delegated, is_right) == (predicted.delegated, True), path.name


@pytest.mark.parametrize("words", FAULTY)
def test_each_warning_is_of_a_real_fault(bench, tmp_path, words):
    try:
        _, is_right = run_both(bench, faulty_net(words).write(tmp_path / "model.tflite"))
    except CandidateFailed as failure:
        assert failure.outcome == "crashed" or (failure.outcome == "refused" and "took no node" not in failure.detail)
    else:
        assert not is_right


@pytest.mark.parametrize("precision", ["dynamic", "int8"])
def test_a_variant_with_a_strided_1x1_convolution_is_right_and_whole(bench, tmp_path, precision):
    variant = Variant(source_folder(tmp_path / "source", projection_shortcut().build()), precision=precision)
    coverage, is_right = run_both(bench, variant.path)
    assert is_right and coverage.share == 1
