"""What only a newer `benchmark_model`, a GPU or a Mac has. The rig's real build covers the rest."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from litepick.config.target import TargetSettings
from litepick.core.errors import TargetError
from litepick.targets.bench import CandidateFailed
from litepick.targets.benchmark_model.coverage import read_coverage
from litepick.targets.benchmark_model.flags import as_words, delegate_flags
from litepick.targets.benchmark_model.log import Log
from litepick.targets.benchmark_model.runtime_info import partitions_of
from litepick.targets.runners import bench_for
from litepick.tflite.reader import read_graph
from tests.support.benchmark_logs import (
    GPU_FLAGS,
    MAC_FLAGS,
    ScriptedTool,
    delegation,
    log_of,
    play_a_mac,
    write_script,
)
from tests.support.graphs import SIGNATURE, Net, build_model, classifier
from tests.support.jobs import AWKWARD, candidate, job_for

# In a process of its own, because this module and TensorFlow's twin of it cannot share one.
WRITE_RUNTIME_INFO = """
import sys
from ai_edge_litert.model_runtime_info_pb2 import ModelRuntimeDetails
def kernel(number, name, replaced):
    return {"id": number, "delegate_node_details": {"delegate_name": name, "tflite_node_ids_replaced": replaced}}
nodes = [{"id": number, "name": "OP", "inputs": [-1, 300]} for number in range(3)]
nodes += [kernel(3, "TfLiteGpuDelegateV2", [0, 2]), kernel(4, "TfLiteXNNPackDelegate", [1])]
nodes += [kernel(5, "TfLiteGpuDelegateV2", [1])]
first = {"subgraph_id": 0, "nodes": nodes, "execution_plan": [3, 4]}
second = {"subgraph_id": 1, "nodes": [kernel(700, "TfLiteGpuDelegateV2", [200, 1])], "execution_plan": [700]}
sys.stdout.buffer.write(ModelRuntimeDetails(model_name="m", subgraphs=[second, first]).SerializeToString())
"""


@pytest.fixture(scope="module")
def runtime_info():
    return subprocess.check_output([sys.executable, "-c", WRITE_RUNTIME_INFO])


def opened(folder, flags):
    tool = ScriptedTool(folder / AWKWARD, flags)
    bench = bench_for("board", TargetSettings(installed_benchmark_model=str(tool.path), python="false"))
    return tool, bench, bench.open()


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        (candidate("cpu"), "num_threads=2 use_xnnpack=false"),
        (candidate("xnnpack", allow_fp16=True, threads=4), "num_threads=4 xnnpack_force_fp16=true use_xnnpack=true"),
        (
            candidate("gpu", allow_fp16=False, sustained_speed=True),
            "num_threads=2 use_gpu=true gpu_precision_loss_allowed=false gpu_inference_for_sustained_speed=true "
            "use_xnnpack=true",
        ),
        (
            candidate("nnapi", accelerator="qti-dsp"),
            "num_threads=2 use_nnapi=true nnapi_accelerator_name=qti-dsp disable_nnapi_cpu=true "
            "nnapi_execution_preference=fast_single_answer max_delegated_partitions=3 use_xnnpack=true",
        ),
        (
            candidate("coreml"),
            "num_threads=2 use_coreml=true coreml_version=3 max_delegated_partitions=0 min_nodes_per_partition=2 "
            "use_xnnpack=true",
        ),
        (
            candidate("metal", allow_fp16=False),
            "num_threads=2 use_gpu=true gpu_precision_loss_allowed=false gpu_wait_type=passive use_xnnpack=true",
        ),
    ],
)
def test_flags_say_what_the_app_will_do(chosen, expected):
    assert as_words(delegate_flags(chosen.delegate, chosen.options)) == [f"--{flag}" for flag in expected.split()]


def test_runtime_info_names_the_very_nodes(tmp_path, model, runtime_info):
    tool, bench, device = opened(tmp_path, GPU_FLAGS)
    assert device.delegates == ["gpu", "xnnpack", "cpu"]
    log = log_of("ERROR: Falling back to OpenGL", delegation("GPU", 2, 3)[1])
    tool.play(log, np.float32([1, 2, 3]).tobytes(), runtime_info)
    proof = bench.prove(job_for(model, "gpu"))
    assert (proof.coverage.delegated, proof.coverage.partitions) == (2, 1)
    assert [left.node for left in proof.coverage.left_on_cpu] == [1]
    assert "OpenGL" in proof.coverage.warnings[0]
    assert [row["scores"].tolist() for row in proof.outputs] == [[[1, 2, 3]]] * 2


def test_runtime_info_overrules_a_verdict_that_counted_another_delegates_kernel(model, runtime_info):
    with pytest.raises(CandidateFailed, match="took no node"):
        read_coverage(Log(log_of(*delegation("COREML", 2, 3))), read_graph(model), SIGNATURE, "coreml", runtime_info)


def test_runtime_info_is_read_by_subgraph(runtime_info):
    assert [partitions_of(runtime_info, number, "GPU") for number in range(3)] == [[[0, 2]], [[200, 1]], None]


@given(st.integers(0, 400), st.binary(max_size=12))
def test_damaged_runtime_info_is_never_an_exception(runtime_info, place, noise):
    assert partitions_of(runtime_info[: place % len(runtime_info)], 0, "GPU") is None
    assert isinstance(partitions_of(runtime_info[:place] + noise + runtime_info[place:], 0, "GPU"), list | None)


def test_proof_without_a_count_or_outputs_says_so(tmp_path, model):
    tool, bench, _ = opened(tmp_path, GPU_FLAGS.replace("output_filepath", ""))
    tool.play(log_of(delegation("GPU", 2, 3)[1]))
    proof = bench.prove(job_for(model, "gpu"))
    assert (proof.coverage, proof.outputs) == (None, None)


def test_outputs_cut_short_do_not_pass_as_unchecked(tmp_path, model):
    tool, bench, _ = opened(tmp_path, GPU_FLAGS)
    tool.play(log_of(*delegation("GPU", 3, 3)), outputs=bytes(8))
    with pytest.raises(TargetError, match="Free some space"):
        bench.prove(job_for(model, "gpu"))


def test_every_round_needs_its_own_proof(tmp_path, model):
    tool, bench, _ = opened(tmp_path, GPU_FLAGS)
    tool.play(log_of(*delegation("GPU", 3, 3)))
    assert bench.time(job_for(model, "gpu"), 300, 5).typical_ms == 1.9
    assert {"--min_secs=300", "--max_secs=420", "--num_runs=5"} <= set(tool.arguments)
    tool.play(log_of(*delegation("GPU", 0, 3)))
    with pytest.raises(CandidateFailed, match="refused"):
        bench.time(job_for(model, "gpu"), 1, 5)


def test_with_several_signatures_xnnpack_cannot_get_in_first(tmp_path):
    second = classifier(seed=1)
    second.signature = AWKWARD
    model = tmp_path / "two.tflite"
    model.write_bytes(build_model([classifier(), second]))
    tool, bench, _ = opened(tmp_path, GPU_FLAGS)
    tool.play(log_of(*delegation("GPU", 2, 3)).replace("subgraph 0", "subgraph 1"), bytes(12))
    coverage = bench.prove(job_for(model, "gpu", signature=AWKWARD)).coverage
    assert {f"--signature_to_run_for={AWKWARD}", "--use_xnnpack=false"} <= set(tool.arguments)
    assert coverage.delegated == 2
    assert "without XNNPACK" in coverage.warnings[0]


def test_a_mac_has_core_ml_and_metal(tmp_path, model, monkeypatch):
    play_a_mac(monkeypatch, tmp_path / "bin")
    tool, bench, device = opened(tmp_path, MAC_FLAGS)
    assert (device.platform, device.delegates) == ("macos", ["coreml", "metal", "xnnpack", "cpu"])
    assert "coremltools" in device.missing["coreml_native"]
    tool.play(
        log_of("CoreML delegate: 2 nodes delegated out of 3 nodes, with 1 partitions.", *delegation("COREML", 2, 3)),
        bytes(12),
    )
    coverage = bench.prove(job_for(model, "coreml")).coverage
    assert (coverage.delegated, coverage.total) == (2, 3)
    assert "on the CPU" in coverage.warnings[0]


def test_litert_2s_tool_of_the_same_name_is_refused(tmp_path):
    with pytest.raises(TargetError, match="LiteRT 2's tool"):
        opened(tmp_path, "graph use_cpu use_gpu use_npu")


@pytest.mark.parametrize(("name", "nodes", "delegated"), [("GPU", 2, 2), ("XNNPACK", 4, 2), ("GPU", 5, 3)])
def test_a_logs_count_leaves_fp16_weights_out(name, nodes, delegated):
    net = Net()
    hidden = net.dense(net.dense(net.input("x", [1, 4]), 8, weights="float16"), 3, weights="float16")
    graph = read_graph(net.output("y", net.op("CEIL", [hidden])).build())
    coverage = read_coverage(Log(log_of(*delegation(name, nodes, 5))), graph, SIGNATURE, name.lower())
    assert (coverage.delegated, coverage.total) == (delegated, 3)


def test_the_gpus_refusals_name_the_nodes_when_they_account_for_the_count(model):
    refusal = ["ERROR: Following operations are not supported by GPU delegate:", "DEQUANTIZE: ", "SOFTMAX: Bad beta."]
    coverage = read_coverage(Log(log_of(*refusal, *delegation("GPU", 2, 3))), read_graph(model), SIGNATURE, "gpu")
    assert [(left.op, left.reason) for left in coverage.left_on_cpu] == [("SOFTMAX", "Bad beta.")]


ON_OPENCL, ON_OPENGL = "INFO: Initialized OpenCL-based API from serialized data.", "INFO: Initialized OpenGL-based API."


def test_the_gpus_back_end_is_recorded_and_can_be_forced(tmp_path, model):
    tool, bench, _ = opened(tmp_path, GPU_FLAGS)
    job = job_for(model, "gpu")
    tool.play(log_of(ON_OPENCL, *delegation("GPU", 3, 3)), bytes(12))
    assert bench.prove(job).coverage.gpu_backend == "opencl"
    with pytest.raises(CandidateFailed, match="it ran on opencl, and the app would use opengl"):
        bench.time(replace(job, gpu_backend="opengl"), 1, 1)
    assert "--gpu_backend=gl" in tool.arguments
    tool.play(log_of(ON_OPENGL, *delegation("GPU", 3, 3)), bytes(12))
    assert bench.prove(replace(job, gpu_backend="opengl")).coverage.gpu_backend == "opengl"


def test_each_gpu_candidate_keeps_a_compile_cache_of_its_own_until_the_end(tmp_path, model):
    tool = ScriptedTool(tmp_path / "tool", f"{GPU_FLAGS} delegate_serialize_dir delegate_serialize_token")
    bench = bench_for("board", TargetSettings(installed_benchmark_model=str(tool.path), folder=str(tmp_path / "store")))
    bench.open()

    def cache_flags(call, name, *arguments, **options):
        tool.play(log_of(*delegation(name, 3, 3)), bytes(12))
        call(job_for(model, name.lower(), **options), *arguments)
        return [word.partition("=")[2] for word in tool.arguments if word.startswith("--delegate_serialize")]

    folder, token = cache_flags(bench.prove, "GPU")
    (tmp_path / "store" / folder / token).touch()
    assert cache_flags(bench.time, "GPU", 1, 1) == [folder, token]
    assert cache_flags(bench.time, "GPU", 1, 1, allow_fp16=False)[1] != token
    assert cache_flags(bench.time, "XNNPACK", 1, 1) == []
    assert (tmp_path / "store" / folder / token).exists()
    bench.close()
    assert not (tmp_path / "store" / folder).exists()


@pytest.mark.parametrize(("name", "accident"), [("KILL", True), ("SEGV", False)])
def test_a_tool_that_is_killed_met_an_accident_and_one_that_crashes_did_not(tmp_path, model, name, accident):
    tool, bench, _ = opened(tmp_path, GPU_FLAGS)
    write_script(tool.path, f"kill -s {name} $$")
    with pytest.raises(CandidateFailed, match="crashed") as raised:
        bench.prove(job_for(model, "gpu"))
    assert raised.value.accident == accident
