"""How well litepick predicts the published phones: their latencies, and whether float or int8 is the faster."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import fmean, median

from benchmarks.corpus import published
from benchmarks.fit_phones import fit
from benchmarks.line import Line
from benchmarks.published_phones import SETUPS, Network, read_networks
from litepick.tflite.cost import estimated_cost
from litepick.tflite.phones import PHONES, Setup
from litepick.tflite.tensor import Quantization
from tests.support.results import a_check, a_host, a_result, a_selection, a_variant, timed

# The time of int8 on the host, where float takes 10 ms. Hosts of both kinds exist.
_INT8_MS_ON_HOSTS = (3, 25)


def run(work: Path) -> Iterator[Line]:
    networks = read_networks(published().with_name("phones"))
    yield _held_out_families(networks)
    yield _float_or_int8(networks)


def _held_out_families(networks: list[Network]) -> Line:
    """Neither the prices nor the range that a network is predicted with have seen its family."""
    errors: dict[str, list[float]] = {"float": [], "int8": [], "GPU": []}
    is_in_range = []
    for setup, family in product(SETUPS, sorted({network.family for network in networks})):
        prices, low, high = fit([network for network in networks if network.family != family], setup)
        for network in (network for network in networks if network.family == family):
            estimate, measured = network.workload.priced(prices) / 1e6, network.milliseconds[setup]
            errors[setup.arithmetic if setup.threads else "GPU"].append(abs(estimate / measured - 1))
            is_in_range.append(low <= measured / estimate <= high)
    medians = {kind: median(values) for kind, values in errors.items()}
    by_kind = ", ".join(f"{error:.1%} for {kind}" for kind, error in medians.items())
    return Line(
        "Estimates for six phones, on families left out of the fit",
        "median error 10%; the range holds 80%",
        f"{by_kind}; the range holds {fmean(is_in_range):.0%} of {len(is_in_range):,}",
        max(medians.values()) <= 0.1 and fmean(is_in_range) >= 0.8,
    )


def _float_or_int8(networks: list[Network]) -> Line:
    shares_right = []
    for int8_ms in _INT8_MS_ON_HOSTS:
        right = []
        for network in networks:
            chosen = _choice(network, int8_ms)
            for phone, threads in product(PHONES, (1, 2)):
                times = {kind: network.milliseconds[Setup(phone, threads, kind)] for kind in ("float", "int8")}
                right.append(chosen == min(times, key=times.__getitem__))
        shares_right.append(fmean(right))
    return Line(
        "Float or int8, chosen with no phone, against what the six phones measured",
        "right on 95%, whatever the host",
        f"{shares_right[0]:.1%} on a host that prefers int8, and {shares_right[1]:.1%} on one that prefers float",
        min(shares_right) >= 0.95,
    )


def _choice(network: Network, int8_ms: float) -> str:
    """Runs the real selection for Android, on two files that both pass the gate."""
    int8 = network.graph.copy()
    for tensor in int8.all_tensors():
        if tensor.dtype == "float32":
            tensor.dtype, tensor.quantization = "int8", Quantization((1.0,), (0,))
    cost = estimated_cost(int8, int8.subgraph()) / estimated_cost(network.graph, network.graph.subgraph())
    check = a_check(a_variant("fp32"), a_variant("int8", artifact={"relative_cost": cost}))
    host = a_result("host", check, a_host(), [timed("fp32", "xnnpack", 10), timed("int8", "xnnpack", int8_ms)])
    chain = a_selection(check, [host], platforms=["android"]).plans["android"].chain
    return "int8" if chain[0].artifact == "int8" else "float"
