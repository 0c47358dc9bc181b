"""Nodes that older runtimes refuse, crash on or compute wrongly, although their op version says that they can run.

Each row was found by running such a node on published releases, which docs/tested-against.md lists.
"""

from collections.abc import Callable
from typing import NamedTuple

from litepick.tflite.graph import Node
from litepick.tflite.tensor import Tensor

_COMPARISONS = "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL"
_REDUCTIONS = ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")


class KernelFault(NamedTuple):
    test: Callable[[Node], object]
    what: str  # completes "The runtime cannot run ..."
    fixed_in: str | None  # the first release that was seen to be right; None if there is none yet
    builtin: bool = True  # whether the built-in kernel has the fault
    xnnpack: bool = True  # whether a run with XNNPACK has it, even if XNNPACK is predicted to take the node


def faults_of(node: Node) -> list[KernelFault]:
    return [fault for fault in _FAULTS if fault.test(node)]


def is_dynamic_range(node: Node, op: str, *weight_types: str) -> bool:
    """Whether it is this op, with integer weights of one of these types and a float result."""
    return node.op == op and node.input(1).dtype in weight_types and node.output.dtype == "float32"


def _per_channel(weights: Tensor) -> bool:
    return bool(weights.quantization and weights.quantization.per_channel)


def _is_blockwise(node: Node, op: str) -> bool:
    """Blockwise weights keep their scales in another tensor, so they have none of their own."""
    return is_dynamic_range(node, op, "int8", "int4", "int2") and node.input(1).quantization is None


def _has_types(node: Node, op: str, data: str, weights: str) -> bool:
    return (node.op, node.input().dtype, node.input(1).dtype) == (op, data, weights)


def drops_channel_scales(node: Node) -> bool:
    """On ARM, the built-in dense kernel applies a scale per channel only to an input that it quantizes asymmetrically.

    With int4 weights and an even number of units another kernel runs, which is right.
    """
    if not (is_dynamic_range(node, "FULLY_CONNECTED", "int8", "int4") and _per_channel(node.input(1))):
        return False
    uses_that_kernel = node.input(1).dtype == "int8" or node.input(1).shape[0] % 2 == 1
    return uses_that_kernel and not node.options.get("asymmetric_quantize_inputs")


def _broadcasts(ops: str, rank: int) -> Callable[[Node], bool]:
    names = frozenset(ops.split())
    return lambda node: node.op in names and node.output.rank >= rank and len({x.shape for x in node.inputs}) > 1


def _has_a_whole_exponent(node: Node) -> bool:
    """One whole exponent is computed by multiplying, at any rank."""
    exponent = node.input(1)
    if exponent.data is None or (exponent.dtype, len(exponent.data)) != ("float32", 4):
        return False
    value = exponent.data.cast("f")[0]
    return value >= 1 and value.is_integer()


def _repeats_an_axis(node: Node) -> bool:
    axes = [axis % max(node.input().rank, 1) for axis in node.input(1).ints()] if node.op in _REDUCTIONS else []
    return len(set(axes)) < len(axes)


_FAULTS = (
    KernelFault(lambda node: _is_blockwise(node, "FULLY_CONNECTED"), "blockwise dense weights", "LiteRT 1.3"),
    KernelFault(
        lambda node: _is_blockwise(node, "FULLY_CONNECTED"), "blockwise dense weights", "LiteRT 2.1", builtin=False
    ),
    KernelFault(
        lambda node: _is_blockwise(node, "FULLY_CONNECTED") and any(size % 2 for size in node.input(1).shape),
        "blockwise dense weights with an odd number of units",
        None,
        xnnpack=False,
    ),
    KernelFault(lambda node: _is_blockwise(node, "EMBEDDING_LOOKUP"), "a blockwise embedding table", "LiteRT 1.4"),
    KernelFault(
        lambda node: _has_types(node, "FULLY_CONNECTED", "int8", "int4") and _per_channel(node.input(1)),
        "int4 dense weights with a scale per channel and int8 activations",
        "LiteRT 1.1",
    ),
    KernelFault(
        lambda node: is_dynamic_range(node, "FULLY_CONNECTED", "int4") and node.input(1).scale,
        "int4 dense weights with one scale",
        "LiteRT 1.3",
        builtin=False,
    ),
    KernelFault(
        lambda node: is_dynamic_range(node, "FULLY_CONNECTED", "int8") and node.input(1).shape[:1] == (1,),
        "a dynamic-range dense layer with one unit",
        "LiteRT 1.0",
        builtin=False,
    ),
    KernelFault(
        drops_channel_scales,
        "dynamic-range dense weights with a scale per channel and symmetric inputs, on ARM",
        "LiteRT 2.1",
        xnnpack=False,
    ),
    KernelFault(
        lambda node: any(_has_types(node, "CONV_2D", data, "int4") for data in ("float32", "int16")),
        "int4 convolution weights with float or int16 activations",
        "LiteRT 1.1",
    ),
    KernelFault(
        lambda node: is_dynamic_range(node, "BATCH_MATMUL", "int8") and _per_channel(node.input(1)),
        "a matrix product whose int8 weights have a scale per channel",
        "LiteRT 1.3",
    ),
    KernelFault(
        lambda node: _has_types(node, "BATCH_MATMUL", "int16", "int8"),
        "a matrix product of int16 activations and int8 weights",
        "LiteRT 2.2",
    ),
    KernelFault(
        lambda node: node.op == "SOFTMAX" and node.input().dtype == "int16" and node.input().rank > 4,
        "an int16 softmax of more than 4 dimensions",
        "LiteRT 2.2",
    ),
    KernelFault(
        _broadcasts(f"{_COMPARISONS} LOGICAL_AND LOGICAL_OR FLOOR_DIV FLOOR_MOD PRELU", 5),
        "this op when it broadcasts over more than 4 dimensions",
        "LiteRT 2.2",
    ),
    KernelFault(
        lambda node: _broadcasts("POW", 5)(node) and not _has_a_whole_exponent(node),
        "this op when it broadcasts over more than 4 dimensions",
        "LiteRT 2.2",
    ),
    KernelFault(_broadcasts("SELECT_V2", 6), "this op when it broadcasts over more than 5 dimensions", "LiteRT 2.2"),
    KernelFault(
        _broadcasts("SQUARED_DIFFERENCE", 5),
        "this op when it broadcasts over more than 4 dimensions",
        "LiteRT 2.2",
        xnnpack=False,
    ),
    KernelFault(
        _broadcasts("DIV MAXIMUM MINIMUM", 6),
        "this op when it broadcasts over more than 5 dimensions",
        "LiteRT 2.2",
        xnnpack=False,
    ),
    KernelFault(_repeats_an_axis, "a reduction that names one axis twice", "LiteRT 2.2", builtin=False),
)
