import pytest
from hypothesis import given
from hypothesis import strategies as st

from litepick.targets.bench import CandidateFailed
from litepick.targets.litert.gpu_log import Adapter, read_adapter, read_coverage
from litepick.tflite.reader import read_graph
from tests.support.graphs import SIGNATURE, Net, build_model, classifier

KERNEL = "I0000 00:00:1.1   193 delegate_kernel.cc:984] Initializing WebGPU-based API from graph.\n"
GRAPH = read_graph(classifier().build())


def split(reason, gpu, cpu):
    counts = f"{gpu or 'No'} operations will run on the GPU, and {'the remaining' if gpu else 'all'} {cpu} operations"
    return f"ERROR: Following operations are not supported by GPU delegate:\n{reason}\n{counts} will run on the CPU.\n"


def test_a_software_adapter_is_told_from_a_real_one():
    line = "I0000 1 environment.cc:532] Selected adapter: {}, arch=a, vendor=b, backend=Vulkan, adapterType={}\n"
    assert read_adapter(line.format("llvmpipe (LLVM, 256 bits)", "CPU / Software")) == Adapter(
        "llvmpipe (LLVM, 256 bits)", True
    )
    assert read_adapter(line.format("NVIDIA T4", "Discrete GPU")) == Adapter("NVIDIA T4", False)
    assert read_adapter("INTERNAL: No adapters found") is None


def test_a_kernel_and_no_refusal_is_full_coverage():
    coverage = read_coverage(KERNEL, GRAPH, SIGNATURE)
    assert (coverage.evidence, coverage.delegated, coverage.total, coverage.compute_share) == ("measured", 3, 3, 1)


def test_refused_nodes_are_named_when_their_kinds_account_for_the_count():
    coverage = read_coverage(split("SOFTMAX: beta: not 1", 2, 1) + KERNEL, GRAPH, SIGNATURE)
    assert [(node.node, node.reason) for node in coverage.left_on_cpu] == [(2, "beta: not 1")]


def test_otherwise_the_count_stands_and_no_node_is_guessed():
    coverage = read_coverage(split("FULLY_CONNECTED: too wide", 2, 1) + KERNEL, GRAPH, SIGNATURE)
    assert (coverage.delegated, coverage.left_on_cpu, coverage.compute_share) == (2, (), None)
    assert coverage.warnings == ("FULLY_CONNECTED: too wide",)


def test_another_signatures_kernel_proves_nothing():
    other = Net("other")
    other.output("y", other.op("RELU", [other.input("x", [1, 4])]))
    graph, log = read_graph(build_model([other, classifier()])), KERNEL + split("FULLY_CONNECTED: no", 0, 3)
    assert read_coverage(log, graph, "other").delegated == 1
    with pytest.raises(CandidateFailed, match=r"refused.*FULLY_CONNECTED: no"):
        read_coverage(log, graph, SIGNATURE)


@given(st.data())
def test_a_log_that_is_cut_or_garbled_never_gives_more_than_the_truth(data):
    log = split("SOFTMAX: no", 2, 1) + KERNEL
    start = data.draw(st.integers(0, len(log)))
    end = data.draw(st.integers(start, start + 25) | st.just(len(log)))
    try:
        assert (
            read_coverage(log[:start] + data.draw(st.text("\n: ?", max_size=3)) + log[end:], GRAPH, SIGNATURE).delegated
            <= 2
        )
    except CandidateFailed as failure:
        assert failure.outcome == "unproven"
