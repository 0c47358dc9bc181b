"""Lists the nodes that older runtimes refuse, crash on or compute wrongly, although their op version is supported.

Each fault was found by running such a node on the published releases that docs/tested-against.md lists. A quantized
node must also have a form that tested_forms.txt lists. The faults here add what that table cannot hold: float nodes,
shapes and options that fail within a form that is otherwise right, faults on ARM alone, and the release that mended
a kernel.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.tensor import Tensor

_COMPARISONS = "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL"
_REDUCTIONS = ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")


class KernelFault(NamedTuple):
    test: Callable[[Node], object]
    what: str  # a phrase that completes "The runtime cannot run ..."
    fixed_in: str | None  # the first release that was seen to run it correctly, or None if no release does
    builtin: bool = True  # whether the built-in kernel has the fault
    xnnpack: bool = True  # whether the fault also occurs when XNNPACK is predicted to take the node


def faults_of(node: Node) -> list[KernelFault]:
    return [fault for fault in _FAULTS if fault.test(node)]


def faults_in(subgraph: Subgraph) -> Iterator[tuple[Node, KernelFault]]:
    """Yields the faults of each node, and also the fault that shows only in how a node's weights are made."""
    for node in subgraph.nodes:
        yield from ((node, fault) for fault in faults_of(node))
        if _SPARSE_HALF_WEIGHTS.test(node) and (widening := subgraph.producers.get(node.input(1))):
            densifying = subgraph.producers.get(widening.input())
            if densifying and (densifying.op, densifying.output.dtype) == ("DENSIFY", "float16"):
                yield node, _SPARSE_HALF_WEIGHTS


def _is_dynamic_range(node: Node, op: str, *weight_types: str) -> bool:
    """Whether the node is this op, with integer weights of one of these types and a float output."""
    return node.op == op and node.input(1).dtype in weight_types and node.output.dtype == "float32"


def _is_per_channel(weights: Tensor) -> bool:
    return bool(weights.quantization and weights.quantization.per_channel)


def _is_blockwise(node: Node, op: str) -> bool:
    """Blockwise weights keep their scales in another tensor, so they have none of their own."""
    return _is_dynamic_range(node, op, "int8", "int4", "int2") and node.input(1).quantization is None


def _has_types(node: Node, op: str, data: str, weights: str) -> bool:
    return (node.op, node.input().dtype, node.input(1).dtype) == (op, data, weights)


def _drops_channel_scales(node: Node) -> bool:
    """Whether this is a dense layer whose per-channel scales the built-in ARM kernel ignores.

    That kernel applies them only when it quantizes its input asymmetrically. A layer with int4 weights and an even
    number of units runs on another kernel, which is correct.
    """
    if not (_is_dynamic_range(node, "FULLY_CONNECTED", "int8", "int4") and _is_per_channel(node.input(1))):
        return False
    uses_faulty_kernel = node.input(1).dtype == "int8" or node.input(1).shape[0] % 2 == 1
    return uses_faulty_kernel and not node.options.get("asymmetric_quantize_inputs")


def has_several_batch_axes(product: Node) -> bool:
    """Whether an operand of a BATCH_MATMUL has more than one batch axis that is, or may become, longer than 1."""
    shapes = (tensor.shape_signature or tensor.shape for tensor in product.inputs)
    return any(sum(size != 1 for size in shape[:-2]) > 1 for shape in shapes)


def _has_rows_that_split_a_byte(table: Tensor) -> bool:
    values_per_byte = {"int4": 2, "int2": 4}.get(table.dtype, 1)
    return math.prod(table.shape[1:]) % values_per_byte != 0


def _broadcasts(ops: str, min_rank: int) -> Callable[[Node], bool]:
    """Makes a test for one of these ops whose inputs differ in shape, and whose output has at least this rank."""
    names = frozenset(ops.split())

    def test(node: Node) -> bool:
        return node.op in names and node.output.rank >= min_rank and len({tensor.shape for tensor in node.inputs}) > 1

    return test


def _exceeds_rank(op: str, max_rank: int) -> Callable[[Node], bool]:
    return lambda node: node.op == op and node.input().rank > max_rank


def _has_positive_integer_exponent(node: Node) -> bool:
    """The runtime computes such a power by repeated multiplication, which works at any rank."""
    exponent = node.input(1)
    if exponent.dtype != "float32" or exponent.size != 1:
        return False
    return any(value >= 1 and value.is_integer() for value in exponent.numbers())


def _repeats_an_axis(node: Node) -> bool:
    axes = [axis % max(node.input().rank, 1) for axis in node.input(1).ints()] if node.op in _REDUCTIONS else []
    return len(set(axes)) < len(axes)


# TensorFlow's converter narrows the bias as well, and so avoids this fault.
_SPARSE_HALF_WEIGHTS = KernelFault(
    lambda node: node.op in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED") and node.input(2).is_constant,
    "sparse float16 weights with a float32 bias",
    "LiteRT 2.3",
    builtin=False,
)


def leaves_input_unread(node: Node) -> bool:
    """Whether the node is a convolution with SAME padding whose last window ends before its input does.

    Older releases of XNNPACK then work out a negative padding, and give wrong answers. A 1 x 1 kernel is not affected.
    """
    if node.op not in ("CONV_2D", "DEPTHWISE_CONV_2D") or node.options["padding"] != "SAME":
        return False
    data, weights, output = node.input(), node.input(1), node.output
    if not data.rank == weights.rank == output.rank == 4 or weights.shape[1:3] == (1, 1):
        return False
    for axis, name in ((1, "h"), (2, "w")):
        window = (weights.shape[axis] - 1) * max(node.options[f"dilation_{name}_factor"], 1) + 1
        if (output.shape[axis] - 1) * node.options[f"stride_{name}"] + window < data.shape[axis]:
            return True
    return False


_FAULTS = (
    KernelFault(
        leaves_input_unread,
        "a convolution with SAME padding whose stride skips the end of its input",
        "LiteRT 2.3",
        builtin=False,
    ),
    KernelFault(lambda node: node.op == "aeq.hadamard_rotation", "the quantizer's Hadamard rotation", "LiteRT 1.4"),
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
    KernelFault(
        lambda node: _is_blockwise(node, "FULLY_CONNECTED") and node.activation != "NONE",
        "blockwise dense weights with a fused activation",
        None,
        xnnpack=False,
    ),
    KernelFault(lambda node: _is_blockwise(node, "EMBEDDING_LOOKUP"), "a blockwise embedding table", "LiteRT 1.4"),
    KernelFault(
        lambda node: node.op == "EMBEDDING_LOOKUP" and _has_rows_that_split_a_byte(node.input(1)),
        "an int4 or int2 embedding table whose rows do not fill whole bytes",
        None,
    ),
    KernelFault(
        lambda node: _has_types(node, "FULLY_CONNECTED", "int8", "int4") and node.input(1).shape[:1] == (1,),
        "a dense layer with one unit, int4 weights and int8 activations",
        "LiteRT 2.3",
        builtin=False,
    ),
    KernelFault(
        lambda node: (
            _has_types(node, "FULLY_CONNECTED", "int16", "int8")
            and _is_per_channel(node.input(1))
            and node.input(2).dtype != "int32"
            and node.output.rank > 2
        ),
        "dense weights with a scale per channel, for int16 activations of more than 2 dimensions",
        "LiteRT 1.4",
    ),
    KernelFault(
        lambda node: _has_types(node, "FULLY_CONNECTED", "int8", "int4") and _is_per_channel(node.input(1)),
        "int4 dense weights with a scale per channel and int8 activations",
        "LiteRT 1.1",
    ),
    KernelFault(
        lambda node: _is_dynamic_range(node, "FULLY_CONNECTED", "int4") and node.input(1).scale,
        "int4 dense weights with one scale",
        "LiteRT 1.3",
        builtin=False,
    ),
    KernelFault(
        lambda node: _is_dynamic_range(node, "FULLY_CONNECTED", "int8") and node.input(1).shape[:1] == (1,),
        "a dynamic-range dense layer with one unit",
        "LiteRT 1.0",
        builtin=False,
    ),
    KernelFault(
        _drops_channel_scales,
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
        lambda node: _is_dynamic_range(node, "BATCH_MATMUL", "int8") and _is_per_channel(node.input(1)),
        "a matrix product whose int8 weights have a scale per channel",
        "LiteRT 1.3",
    ),
    KernelFault(
        lambda node: _is_dynamic_range(node, "BATCH_MATMUL", "int8") and has_several_batch_axes(node),
        "a dynamic-range matrix product with more than one batch axis",
        None,
        xnnpack=False,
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
        lambda node: _broadcasts("POW", 5)(node) and not _has_positive_integer_exponent(node),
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
    KernelFault(_exceeds_rank("L2_NORMALIZATION", 4), "this op on more than 4 dimensions", "LiteRT 2.3"),
    KernelFault(_exceeds_rank("STRIDED_SLICE", 5), "this op on more than 5 dimensions", "LiteRT 2.3"),
    KernelFault(_exceeds_rank("SLICE", 5), "this op on more than 5 dimensions", "LiteRT 2.3", xnnpack=False),
    KernelFault(_repeats_an_axis, "a reduction that names one axis twice", "LiteRT 2.2", builtin=False),
)
