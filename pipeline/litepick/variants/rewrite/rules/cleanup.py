"""Removes nodes that do nothing, or that a neighbour can do."""

from collections.abc import Sequence

from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.axes import BINARY, REDUCTIONS, form_of
from litepick.variants.rewrite.axis_changes import Regrouping, with_other_axes
from litepick.variants.rewrite.builder import RESHAPES, Builder, broadcast
from litepick.variants.rewrite.draft import Step, require
from litepick.variants.rewrite.rules.registry import absorbs_reshape, simplifies

_NEUTRAL = {"ADD": 0, "SUB": 0, "MUL": 1, "DIV": 1, "POW": 1}


@simplifies(" ".join(RESHAPES))
def merge_reshapes(b: Builder, node: Step) -> Tensor | None:
    x = node.input()
    return x if x.shape == node.output.shape or b.source(x) is not x else None


@simplifies("RESHAPE")
def fix_computed_shape(b: Builder, node: Step) -> Tensor | None:
    """The converter has already worked out what the arithmetic on shapes will give."""
    return node.input() if node.input(1) and not node.input(1).is_constant else None


@simplifies(f"SLICE STRIDED_SLICE PAD PADV2 MIRROR_PAD TILE {REDUCTIONS}")
def drop_empty_move(b: Builder, node: Step) -> Tensor | None:
    """A slice of everything, a padding of nothing, or a reduction of one value."""
    return node.input() if node.input().size == node.output.size and not any(form_of(node).actions) else None


@simplifies("CAST CONCATENATION PACK UNPACK BROADCAST_TO")
def drop_copy(b: Builder, node: Step) -> Tensor | None:
    return node.input() if node.input().size == node.output.size and node.activation == "NONE" else None


@simplifies(" ".join(_NEUTRAL))
def drop_neutral_operand(b: Builder, node: Step) -> Tensor | None:
    """x + 0 and x * 1."""
    x, other = node.inputs if b.stored(node.input(1)) or node.op not in ("ADD", "MUL") else node.inputs[::-1]
    return x if node.activation == "NONE" and b.number(other) == _NEUTRAL[node.op] else None


@simplifies(BINARY.replace("PRELU", ""))
def drop_broadcast(b: Builder, node: Step) -> Tensor | None:
    """An element-wise op broadcasts by itself."""
    for place, x in enumerate(node.inputs):
        if spread := b.graph.producer(x, "BROADCAST_TO"):
            inputs = list(node.inputs)
            inputs[place] = spread.input()
            if broadcast(*(one.shape for one in inputs)) == node.output.shape:
                return b.like(node, inputs, node.output.shape)
    return None


@simplifies("RESHAPE")
def keep_dimensions(b: Builder, node: Step) -> list[Tensor] | None:
    """A reduction or a dense layer keeps the axes that a reshape would put back."""
    producer = b.graph.producer(node.input(), "FULLY_CONNECTED", *REDUCTIONS.split())
    if producer is None or not b.graph.has_one_use(node.input()):
        return None
    form = form_of(producer)
    require(form.shapes[1] == node.output.shape != producer.output.shape and form.shapes[0] == producer.input().shape)
    return with_other_axes(b, form, Regrouping.between(form.shapes[0], form.shapes[0]))


@absorbs_reshape("FULLY_CONNECTED")
def read_unflattened(b: Builder, node: Step) -> Tensor:
    """A dense layer reads one row in any shape."""
    x = b.source(node.input())
    require(x is not node.input() and x.shape[-1:] == (x.size,) and node.output.shape == (1, node.output.size))
    return b.like(node, [x, *node.inputs[1:]], node.output.shape, keep_num_dims=False)


@simplifies("FULLY_CONNECTED")
def drop_own_flatten(b: Builder, node: Step) -> Tensor | Sequence[Tensor] | None:
    """Only one that a rule made: a converter's costs nothing, and is no reason to change a file."""
    reshape = b.graph.producer(node.input(), "RESHAPE")
    return read_unflattened(b, node) if reshape and not reshape.is_original else None
