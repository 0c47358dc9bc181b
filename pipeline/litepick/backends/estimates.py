"""Estimates a file's latency on the published phones, if its graph is like the ones that were measured on them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from litepick.backends import DEFAULT_CPU
from litepick.core.wording import listed, number, percent
from litepick.records.coverage import Coverage
from litepick.records.estimate import Estimate
from litepick.records.names import Delegate, Platform
from litepick.tflite.compute import work
from litepick.tflite.cost import HALF_PRECISION_TIME
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.phones import PHONES, Fit, Setup, fits
from litepick.tflite.workload import PRODUCT_OPS, Arithmetic, Workload, arithmetic_of, total_workload, workload_of

# The published networks have 12 million to 16 billion multiply-accumulates. Estimates reach some way past either end.
MIN_PRODUCTS, _MAX_PRODUCTS = 2 * 10**6, 50 * 10**9

_GPU_OF: dict[Platform, Delegate] = {"android": "gpu", "ios": "metal"}
# The ops of those networks, and others that run on the same kernels.
_MEASURED_OPS = frozenset(
    {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "AVERAGE_POOL_2D", "MAX_POOL_2D", "MEAN"}
    | {"ADD", "SUB", "MUL", "MINIMUM", "MAXIMUM", "CONCATENATION", "SPLIT", "SPLIT_V", "PAD", "QUANTIZE", "DEQUANTIZE"}
    | {"RELU", "RELU6", "LEAKY_RELU", "PRELU", "HARD_SWISH", "LOGISTIC"}
)
_KNOWN_CUSTOM_OPS = {"TFLite_Detection_PostProcess", "Convolution2DTransposeBias"}  # whose work can be counted
_MAX_UNMEASURED_SHARE = 0.1  # of the estimated time
_MIN_SHARE_TO_NAME = 0.01  # a classifier's one softmax is not why it has no estimate
# A GPU that leaves more than this to the CPU, or that must hand over to it more than once, is not what was measured.
_MIN_GPU_COMPUTE_SHARE, _MAX_GPU_PARTITIONS = 0.95, 1


Setting = tuple[Delegate, int | None]  # a delegate, and its number of threads unless it is a GPU


class Estimates(NamedTuple):
    entries: list[Estimate]
    why_none: str | None = None  # completes "There are no estimates, because ..."


def estimate_latency(graph: Graph, signature: str | None, coverage: Mapping[str, Coverage]) -> Estimates:
    """Estimates the CPU with one and two threads, and the GPU if `coverage` predicts that it takes the graph."""
    subgraph = graph.subgraph(signature)
    workloads = total_workload(graph, subgraph)
    if reason := _unlike_the_data(subgraph, workloads):
        return Estimates([], reason)
    return Estimates([estimate for phone in PHONES for estimate in _on_phone(phone, graph, workloads, coverage)])


def speed_ups(estimates: Sequence[Estimate], platform: Platform, slow: Setting, fast: Setting) -> list[float]:
    """Returns, for each of the platform's phones that has both, how many times as fast the second setting is."""
    fast_ms = {entry.phone: entry.latency_ms for entry in on_platform(estimates, platform, fast)}
    slower = on_platform(estimates, platform, slow)
    return [entry.latency_ms / fast_ms[entry.phone] for entry in slower if entry.phone in fast_ms]


def on_platform(estimates: Iterable[Estimate], platform: Platform, setting: Setting) -> list[Estimate]:
    """Returns the setting's estimates for the platform's phones, the slowest first."""
    matching = (
        entry
        for entry in estimates
        if (entry.delegate, entry.threads) == setting and PHONES[entry.phone].platform == platform
    )
    return sorted(matching, key=lambda entry: -entry.latency_ms)


def cpu_setting(threads: object) -> Setting:
    """Returns the setting whose estimates stand for this thread count. Those for two threads stand for more, too."""
    return DEFAULT_CPU, 1 if threads == 1 else 2


def as_table(estimates: Sequence[Estimate]) -> list[tuple[str, ...]]:
    """Returns a header and a row for each phone. Each cell has an estimate and its range, in milliseconds."""
    cells = {}
    for entry in estimates:
        typical, low, high = map(_rounded, (entry.latency_ms, entry.low_ms, entry.high_ms))
        cells[entry.phone, entry.threads] = f"{typical} ({low} to {high})"
    rows = [
        (phone.title, *(cells.get((name, threads), "-") for threads in (1, 2, None))) for name, phone in PHONES.items()
    ]
    return [("Phone", "CPU, 1 thread", "CPU, 2 threads", "GPU"), *rows]


def on_phone_text(estimate: Estimate) -> str:
    return f"{_rounded(estimate.latency_ms)} ms on the {PHONES[estimate.phone].title}"


def _rounded(milliseconds: float) -> str:
    """An estimate is good to two digits at best."""
    return number(float(f"{milliseconds:.2g}"))


def _on_phone(
    phone: str, graph: Graph, workloads: Mapping[Arithmetic, Workload], coverage: Mapping[str, Coverage]
) -> Iterator[Estimate]:
    for threads in (1, 2):
        parts = []
        for arithmetic, workload in workloads.items():
            fit = fits()[Setup(phone, threads, "int8" if arithmetic == "int8" else "float")]
            if arithmetic == "float" and graph.asks_for_fp16 and PHONES[phone].has_fp16_arithmetic:
                # No phone was measured in half precision, so the likely gain only widens the range.
                fit = fit._replace(low=fit.low * HALF_PRECISION_TIME)
            parts.append((workload, fit))
        yield _estimate(phone, DEFAULT_CPU, threads, parts)
    gpu = _GPU_OF[PHONES[phone].platform]
    if gpu in coverage and _takes_the_graph(coverage[gpu]):
        # A GPU computes in float, whatever the file holds.
        fit = fits()[Setup(phone, None, "float")]
        yield _estimate(phone, gpu, None, [(workload, fit) for workload in workloads.values()])


def _estimate(phone: str, delegate: Delegate, threads: int | None, parts: list[tuple[Workload, Fit]]) -> Estimate:
    times = [(workload.priced(fit.nanoseconds) / 1e6, fit) for workload, fit in parts]
    typical = sum(time for time, _ in times)
    low, high = sum(time * fit.low for time, fit in times), sum(time * fit.high for time, fit in times)
    return Estimate(phone, delegate, threads, *(float(f"{time:.3g}") for time in (typical, low, high)))


def _takes_the_graph(gpu: Coverage) -> bool:
    is_whole = (gpu.compute_share or 0) >= _MIN_GPU_COMPUTE_SHARE and (gpu.partitions or 0) <= _MAX_GPU_PARTITIONS
    return is_whole and not gpu.expected_to_fail


def _unlike_the_data(subgraph: Subgraph, workloads: Mapping[Arithmetic, Workload]) -> str | None:
    products = sum(workload.all_products for workload in workloads.values())
    if any(node.calls and work(node) for node in subgraph.nodes):
        return "it has loops or branches, and the networks that were measured have none"
    if opaque := sorted({node.op for node in subgraph.nodes if node.is_custom} - _KNOWN_CUSTOM_OPS):
        return f"the time of its custom ops is not known: {listed(opaque)}"
    if any(-1 in tensor.shape_signature[1:] for tensor in subgraph.inputs):
        return "the size of its inputs is left open"
    if products < MIN_PRODUCTS:
        return "it is far smaller than any network that was measured"
    if products > _MAX_PRODUCTS:
        return "it is far larger than any network that was measured"
    prices = fits()[Setup("pixel4", 1, "float")].nanoseconds
    times = {node: workload_of(node, subgraph).priced(prices) for node in subgraph.counted if work(node)}
    total = sum(times.values())
    unmeasured: dict[str, float] = {}
    for node, time in times.items():
        if kind := _unmeasured_kind(node):
            unmeasured[kind] = unmeasured.get(kind, 0) + time / total
    if (share := sum(unmeasured.values())) > _MAX_UNMEASURED_SHARE:
        largest, *others = sorted(unmeasured, key=unmeasured.__getitem__, reverse=True)
        kinds = listed([largest, *(kind for kind in others[:1] if unmeasured[kind] >= _MIN_SHARE_TO_NAME)])
        return f"{percent(share, 0)} of its time goes to {kinds}, and only float and int8 CNNs were measured"
    return None


def _unmeasured_kind(node: Node) -> str | None:
    """Names the node's kind of work, unless the published networks have it too."""
    if (arithmetic := arithmetic_of(node)) in ("dynamic", "int16"):
        return "dynamic-range layers" if arithmetic == "dynamic" else "int16 ops"
    if node.op not in _MEASURED_OPS:
        return node.op
    if node.op in PRODUCT_OPS and node.input(1).dtype == "int4":
        return "int4 layers"
    # A CNN's head reads one row. A transformer's dense layers read many, between ops that no CNN has.
    return "dense layers over sequences" if node.op == "FULLY_CONNECTED" and work(node) > node.input(1).size else None
