"""Removes nodes that do nothing, or whose work a neighbour can do."""

from collections.abc import Sequence

from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.axes import axis_view
from litepick.variants.rewrite.axis_changes import Regrouping, with_other_axes
from litepick.variants.rewrite.builder import Builder, broadcast
from litepick.variants.rewrite.matching import NoMatch, require
from litepick.variants.rewrite.operands import BINARY, REDUCTIONS, RESHAPES
from litepick.variants.rewrite.rules.registry import absorbs_reshape, simplifies
from litepick.variants.rewrite.working_graph import WorkingNode

_NEUTRAL_OPERAND = {"ADD": 0, "SUB": 0, "MUL": 1, "DIV": 1, "POW": 1}
_CAN_KEEP_AXES = ("FULLY_CONNECTED", *REDUCTIONS.split())


@simplifies(" ".join(RESHAPES))
def merge_reshapes(builder: Builder, node: WorkingNode) -> Tensor:
    """reshape(reshape(x)) -> reshape(x), and reshape(x, x.shape) -> x"""
    x = node.input()
    is_needless = x.shape == node.output.shape or builder.before_reshapes(x) is not x
    require(is_needless, "it changes the shape, and does not follow another reshape")
    return x


@simplifies("RESHAPE")
def fix_computed_shape(builder: Builder, node: WorkingNode) -> Tensor:
    """reshape(x, computed shape) -> reshape(x, constant shape), which the converter stored as the output's shape"""
    require(node.input(1) and not node.input(1).is_constant, "its target shape is a constant already")
    return node.input()


@simplifies(f"SLICE STRIDED_SLICE PAD PADV2 MIRROR_PAD TILE {REDUCTIONS}")
def drop_empty_move(builder: Builder, node: WorkingNode) -> Tensor:
    """op(x) -> x, for a slice of everything, a padding of nothing, a single tile, or a reduction of one value"""
    require(node.input().size == node.output.size, "it changes the number of values")
    require(not any(axis_view(node).actions), "it changes the order of the values")
    return node.input()


@simplifies("CAST CONCATENATION PACK UNPACK BROADCAST_TO")
def drop_copy(builder: Builder, node: WorkingNode) -> Tensor:
    """op(x) -> x, for a cast to the same type, joining or unpacking one tensor, or a broadcast that repeats nothing"""
    require(node.input().size == node.output.size and len(node.outputs) == 1, "it changes the number of values")
    require(node.activation == "NONE", "it has a fused activation")
    return node.input()


@simplifies(" ".join(_NEUTRAL_OPERAND))
def drop_neutral_operand(builder: Builder, node: WorkingNode) -> Tensor:
    """x + 0 -> x, and likewise x - 0, x * 1, x / 1 and x ** 1"""
    require(node.activation == "NONE", "it has a fused activation")
    x, other = node.inputs
    if node.op in ("ADD", "MUL") and not builder.stored(other):
        x, other = other, x
    require(builder.single_float(other) == _NEUTRAL_OPERAND[node.op], "the constant operand changes the values")
    return x


@simplifies(BINARY.replace("PRELU", ""))
def drop_broadcast(builder: Builder, node: WorkingNode) -> Tensor:
    """op(broadcast_to(x), y) -> op(x, y), since an element-wise op broadcasts by itself"""
    for position, x in enumerate(node.inputs):
        if producer := builder.graph.producer(x, "BROADCAST_TO"):
            inputs = list(node.inputs)
            inputs[position] = producer.input()
            if broadcast(*(operand.shape for operand in inputs)) == node.output.shape:
                return builder.like(node, inputs, node.output.shape)
    raise NoMatch("no operand comes from a BROADCAST_TO that the op could do without")


@simplifies("RESHAPE")
def keep_dimensions(builder: Builder, node: WorkingNode) -> list[Tensor]:
    """reshape(op(x)) -> op(x, keep_dims), for a reduction or dense layer whose dropped axes the reshape puts back"""
    producer = builder.producer(node.input(), *_CAN_KEEP_AXES)
    builder.require_one_use(node.input())
    view = axis_view(producer)
    input_shape, shape_with_all_axes = view.shapes
    restores_axes = shape_with_all_axes == node.output.shape != producer.output.shape
    require(restores_axes and input_shape == producer.input().shape, "it does not just put back the dropped axes")
    return with_other_axes(builder, view, Regrouping.between(input_shape, input_shape))


@absorbs_reshape("FULLY_CONNECTED")
def read_unflattened(builder: Builder, node: WorkingNode) -> Tensor:
    """dense(reshape(x)) -> dense(x), if x is a single row, which a dense layer reads in any rank"""
    x = builder.before_reshapes(node.input())
    require(x is not node.input(), "the input does not come from a reshape")
    require(x.shape[-1:] == (x.size,) and node.output.shape == (1, node.output.size), "the input is not a single row")
    return builder.like(node, [x, *node.inputs[1:]], node.output.shape, keep_num_dims=False)


@simplifies("FULLY_CONNECTED")
def drop_own_flatten(builder: Builder, node: WorkingNode) -> Tensor | Sequence[Tensor]:
    """dense(reshape(x)) -> dense(x), for a reshape that another rule added

    The converter's own reshape costs nothing, so it is no reason to change a file.
    """
    require(not builder.producer(node.input(), "RESHAPE").is_original, "the reshape before it comes from the file")
    return read_unflattened(builder, node)
