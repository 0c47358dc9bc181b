"""Estimates from the graph alone how long a model takes on one core of a typical phone, to compare it with another.

This is litepick's only cost model. The unit is one float multiply-accumulate. The prices of float and int8 work are the
means over the published phones (phones.py). Nobody published timings for the other kinds of arithmetic, so their prices
are derived from those two.
"""

from collections.abc import Set
from functools import cache
from statistics import fmean

from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.phones import PHONES, FittedArithmetic, Setup, fits
from litepick.tflite.versions import data_input
from litepick.tflite.workload import Arithmetic, Workload, arithmetic_of, working_nodes, workload_of

# On a Cortex-A76, XNNPACK runs CNNs in half precision with 0.5 to 0.6 of the instructions.
HALF_PRECISION_TIME = 0.55

# XNNPACK never takes int16, or a depthwise convolution in dynamic range, and the plain kernels for those are slow.
_INT16_SLOWDOWN = 6
_DYNAMIC_DEPTHWISE_SLOWDOWN = 6
# Any other node that XNNPACK leaves to the plain kernels takes this many times as long, and interrupts a partition.
_PLAIN_KERNEL_SLOWDOWN = 2
_PER_PLAIN_NODE = 12_000
_PER_COPIED_VALUE = 4


def estimated_cost(graph: Graph, subgraph: Subgraph) -> float:
    """Returns the cost of one run, with its loops and branches, if XNNPACK takes every node of a type that it has."""
    share_with_fp16 = fmean(phone.has_fp16_arithmetic for phone in PHONES.values()) if graph.asks_for_fp16 else 0
    float_factor = 1 - share_with_fp16 * (1 - HALF_PRECISION_TIME)
    return sum(
        _cost(node, workload) * (float_factor if arithmetic_of(node) == "float" else 1)
        for node, workload in working_nodes(graph, subgraph)
    )


def own_cost(subgraph: Subgraph, on_xnnpack: Set[int]) -> float:
    """Returns the cost of a subgraph without the subgraphs that it calls, if XNNPACK takes just these nodes.

    This is for comparing two forms of one graph, which often differ only in reshapes. So unlike `estimated_cost`, it
    also counts the nodes that do no arithmetic.
    """
    written_by_xnnpack = {tensor for index in on_xnnpack for tensor in subgraph.nodes[index].outputs}
    total = 0.0
    for node in subgraph.counted:
        cost = _cost(node, _as_xnnpack_works(workload_of(node, subgraph)))
        if node.index not in on_xnnpack:
            cost = _PER_PLAIN_NODE + cost * (1 if _is_priced_as_plain(node) else _PLAIN_KERNEL_SLOWDOWN)
        # XNNPACK reshapes its own tensors in place, but a tensor from outside has to be copied.
        if node.op == "RESHAPE" and node.input() not in written_by_xnnpack:
            cost += node.input().size * _PER_COPIED_VALUE
        total += cost
    return total


def slowdown_from_plain_kernels(delegated_compute_share: float) -> float:
    """Returns the factor by which `estimated_cost` grows if the delegate takes only this share of the work."""
    return delegated_compute_share + (1 - delegated_compute_share) * _PLAIN_KERNEL_SLOWDOWN


def _as_xnnpack_works(workload: Workload) -> Workload:
    """Adjusts for XNNPACK, since the published timings look like those of the plain kernels.

    XNNPACK copies no windows, and is no slower on grouped convolutions. The halving of the other prices is not measured
    on a phone. It brings them near the prices with which the rewriter's limit on slowdowns was checked on a computer.
    """
    return Workload(
        nodes=1,
        products=workload.products + workload.window_products + workload.grouped_products,
        depthwise_products=workload.depthwise_products / 2,
        weights=workload.weights / 2,
        values=workload.values / 2,
    )


def _cost(node: Node, workload: Workload) -> float:
    arithmetic = arithmetic_of(node)
    if arithmetic == "dynamic":
        # On every run, such a node also converts its input to integers.
        workload = workload._replace(values=workload.values + workload.nodes * data_input(node).size)
    return workload.priced(_prices(arithmetic))


@cache
def _prices(arithmetic: Arithmetic) -> Workload:
    floats = _mean_prices("float")
    # The phones' plain kernels were slow to rescale int8 values. In XNNPACK no int8 work costs more than float work.
    integers = Workload(*map(min, _mean_prices("int8"), floats))
    if arithmetic == "dynamic":
        depthwise = floats.depthwise_products * _DYNAMIC_DEPTHWISE_SLOWDOWN
        # A convolution reads floats and multiplies integers, so its windows are priced halfway between the two.
        patch_values = fmean([floats.patch_values, integers.patch_values])
        return integers._replace(depthwise_products=depthwise, values=floats.values, patch_values=patch_values)
    if arithmetic == "int16":
        return Workload(*(price * _INT16_SLOWDOWN for price in floats))._replace(nodes=floats.nodes)
    return floats if arithmetic == "float" else integers


def _mean_prices(arithmetic: FittedArithmetic) -> Workload:
    """Each phone's prices are divided by its own price of a float product, so that a slow phone counts no more."""
    by_phone = []
    for phone in PHONES:
        unit = fits()[Setup(phone, 1, "float")].nanoseconds.products
        by_phone.append([price / unit for price in fits()[Setup(phone, 1, arithmetic)].nanoseconds])
    return Workload(*map(fmean, zip(*by_phone, strict=True)))


def _is_priced_as_plain(node: Node) -> bool:
    arithmetic = arithmetic_of(node)
    return arithmetic == "int16" or (arithmetic == "dynamic" and node.op == "DEPTHWISE_CONV_2D")
