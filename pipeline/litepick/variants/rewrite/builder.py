"""What a rule uses to look at a node's neighbours and to write the nodes that replace it.

The builder folds constants and merges reshapes as it goes, so a rule need not avoid needless ones.
"""

import math
from collections.abc import Sequence
from typing import Any

from litepick.tflite.graph import Node, new_node
from litepick.tflite.tensor import NEW, Quantization, Shape, Tensor, constant_of_numbers
from litepick.tflite.versions import data_input, max_rank, needed_version
from litepick.variants.rewrite.constants import ArrayFunction, constant_numbers, derived, filled
from litepick.variants.rewrite.matching import NoMatch, require
from litepick.variants.rewrite.operands import RESHAPES
from litepick.variants.rewrite.permutations import (
    DELEGATE_RANK,
    collapse,
    collapsed_rank,
    permuted,
    with_rank,
    with_size,
)
from litepick.variants.rewrite.working_graph import Replacement, WorkingGraph, WorkingNode, working_node

MAX_INDICES = 2**20  # limits one gather's indices, which become a constant and so make the file larger


class Builder:
    def __init__(self, graph: WorkingGraph, replaced: WorkingNode) -> None:
        self.graph = graph
        self._replacement = Replacement(graph)
        self._replaced = replaced

    def finish(self, results: Tensor | Sequence[Tensor]) -> Replacement:
        """Reshapes the results to the replaced node's outputs, whose types and scales they must already have."""
        pairs = list(zip([results] if isinstance(results, Tensor) else results, self._replaced.outputs, strict=True))
        require(all(same_type(new, old) for new, old in pairs), "the result would have another type or scale")
        self._replacement.set_outputs([self.reshape(new, old.shape) for new, old in pairs])
        can_replace = self.graph.can_replace(self._replaced, self._replacement)
        require(can_replace, "an output of the model would have no node of its own to write it")
        return self._replacement

    # Looking at the graph

    def before_reshapes(self, x: Tensor) -> Tensor:
        """Follows `x` back through any reshapes, and returns the tensor that the first of them reads."""
        while reshape := self._replacement.producer(x, *RESHAPES):
            if not same_type(x, reshape.input()) or x.size != reshape.input().size:
                break
            x = reshape.input()
        return x

    def producer(self, x: Tensor, *ops: str) -> WorkingNode:
        """Returns the node that writes `x`, which must be one of `ops`."""
        if node := self.graph.producer(x, *ops):
            return node
        raise NoMatch(f"the input does not come from a {' or '.join(ops)} that can be rewritten")

    def sole_producer(self, x: Tensor, *ops: str) -> WorkingNode:
        """Works as `producer` does, but looks through reshapes, and requires that nothing else reads those tensors."""
        while node := self.graph.producer(x, *RESHAPES):
            self.require_one_use(x)
            x = node.input()
        node = self.producer(x, *ops)
        self.require_one_use(x)
        return node

    def require_one_use(self, x: Tensor) -> None:
        require(self.graph.has_one_use(x), "the input is also used elsewhere")

    def stored(self, x: Tensor) -> Tensor | None:
        return stored_constant(self._replacement, x)

    def floats(self, x: Tensor) -> tuple[float, ...]:
        """Returns the values of a float constant, which may be stored in fp16."""
        stored = self.stored(x)
        if stored is None or not stored.dtype.startswith("float"):
            raise NoMatch("an operand that would have to be a float constant is not one")
        return constant_numbers(stored)

    def single_float(self, x: Tensor) -> float:
        require(x.size == 1, "an operand that would have to be a single number has several")
        return self.floats(x)[0]

    # Writing nodes

    def op(self, op: str, inputs: Sequence[Tensor], shape: Shape | None = None, **options: Any) -> Tensor:
        """Adds a node. Its result has the type of its first input, and by default the inputs' broadcast shape."""
        output = _new_tensor(inputs[0], broadcast(*(x.shape for x in inputs)) if shape is None else shape)
        self._add(op, inputs, [output], options, None)
        return output

    def like(self, node: WorkingNode, inputs: Sequence[Tensor], shape: Shape, op: str = "", **options: Any) -> Tensor:
        """Adds a node with the layer name and output type of `node`. Unless `op` differs, it has its options too."""
        return self.like_with_outputs(node, inputs, [shape], op, **options)[0]

    def like_with_outputs(
        self, node: WorkingNode, inputs: Sequence[Tensor], shapes: Sequence[Shape], op: str = "", **options: Any
    ) -> list[Tensor]:
        op = op or node.op
        outputs = [_new_tensor(old, shape) for old, shape in zip(node.outputs, shapes, strict=True)]
        self._add(op, inputs, outputs, node.options | options if op == node.op else options, node)
        return outputs

    def rearranged(
        self, x: Tensor, shape: Shape, change: ArrayFunction | None = None, scales: Quantization | None = None
    ) -> Tensor:
        """Returns the constant `x` with its values moved by `change`, and stored in the same type.

        If `x` has a scale for each channel, `scales` must give those of the result.
        """
        if (stored := self.stored(x)) is None:
            raise NoMatch("the weights are computed during inference")
        has_channel_scales = stored.quantization and stored.quantization.per_channel
        require(scales or not has_channel_scales, "a constant has a scale for each channel")
        return self._unpacked_like(x, derived(stored, shape, change, scales or stored.quantization))

    def zeros(self, shape: Shape, weights: Tensor) -> Tensor:
        """Returns a bias of zeros for these float weights. XNNPACK needs both to be stored in the same type."""
        stored = self.stored(weights) or weights
        require(stored.dtype.startswith("float"), "the layer is quantized and has no bias")
        return self._unpacked_like(weights, filled(0, shape, stored))

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        require(x.size == math.prod(shape), "the result would have another number of values")
        if x.shape == shape:
            return x
        x = self.before_reshapes(x)
        if x.shape == shape:
            return x
        if self.stored(x):
            return self.rearranged(x, shape)
        target = _shape_signature(shape, self._replaced.has_open_batch)
        return self.op("RESHAPE", [x, constant_of_numbers(target)], shape, new_shape=target)

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        shape = permuted(x.shape, order)
        if collapsed_rank(x.shape, order) <= 1:
            return self.reshape(x, shape)
        if self.stored(x):
            return self.rearranged(x, shape, lambda values: values.transpose(order))
        return self.op("TRANSPOSE", [x, constant_of_numbers(order)], shape)

    def transpose_as(self, x: Tensor, shape: Shape, order: Sequence[int]) -> Tensor:
        """Transposes `x` as if it had this shape. The new node has four axes, if that many are enough."""
        merged_shape, merged_order = collapse(shape, order)
        if len(merged_shape) > 1:
            added = max(DELEGATE_RANK - len(merged_shape), 0)
            padded_order = [*range(added), *(added + axis for axis in merged_order)]
            x = self.transpose(self.reshape(x, with_rank(merged_shape)), padded_order)
        return self.reshape(x, permuted(shape, order))

    def slice(self, x: Tensor, begin: Sequence[int], shape: Shape, strides: Sequence[int]) -> Tensor:
        """Returns the part of `x` that starts at `begin` and has this shape. `strides` may be negative."""
        is_contiguous = all(stride == 1 or size == 1 for stride, size in zip(strides, shape, strict=True))
        has_open_batch = self._replaced.has_open_batch
        if is_contiguous and shape == x.shape:
            return x
        if is_contiguous and not has_open_batch:
            return self.op("SLICE", [x, constant_of_numbers(begin), constant_of_numbers(shape)], shape)
        end = [
            start + (size - 1) * stride + (1 if stride > 0 else -1)  # one step past the last value that is taken
            for start, size, stride in zip(begin, shape, strides, strict=True)
        ]
        # No number can stand for the place before the first value, or for the end of an open batch. The mask can.
        end_mask = sum(1 << axis for axis, stop in enumerate(end) if stop < 0)
        if has_open_batch and x.shape[0] == 1:
            end_mask |= 1
        return self.op("STRIDED_SLICE", [x, *map(constant_of_numbers, (begin, end, strides))], shape, end_mask=end_mask)

    def slice_axis(self, x: Tensor, axis: int, start: int, count: int, stride: int = 1) -> Tensor:
        begin, strides = with_size((0,) * x.rank, axis, start), with_size((1,) * x.rank, axis, stride)
        return self.slice(x, begin, with_size(x.shape, axis, count), strides)

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        require(all(same_type(part, parts[0]) for part in parts), "the parts to be joined differ in type or scale")
        shape = with_size(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
        return self.op("CONCATENATION", parts, shape, axis=axis)

    def gather(self, x: Tensor, axis: int, indices: Sequence[int]) -> Tensor:
        require(len(indices) <= MAX_INDICES, "it would take too many indices")
        if len(indices) == x.shape[axis] and list(indices) == list(range(len(indices))):
            return x
        return self.op("GATHER", [x, constant_of_numbers(indices)], with_size(x.shape, axis, len(indices)), axis=axis)

    def _unpacked_like(self, x: Tensor, stored: Tensor) -> Tensor:
        """Puts a DEQUANTIZE after the constant `stored`, if `x` comes from one."""
        unpacker = self._replacement.producer(x, "DEQUANTIZE")
        return self.like(unpacker, [stored], stored.shape) if unpacker else stored

    def _add(
        self,
        op: str,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        options: dict[str, Any],
        like: WorkingNode | None,
    ) -> None:
        unpacks_weights = op == "DEQUANTIZE" and inputs[0].is_constant
        has_open_batch = self._replaced.has_open_batch and not unpacks_weights
        for output in outputs:
            output.shape_signature = _shape_signature(output.shape, has_open_batch)
        old = like or self._replaced
        node = working_node(new_node(op, inputs, outputs, **options), origin=old.origin)
        # If the file's node has the same op, saving takes the options that litepick does not read from its record.
        node.stored = old.stored
        node.version = lowest_safe_version(node, like if like and like.op == op else None)
        self._replacement.add(node)


def lowest_safe_version(node: Node, like: Node | None) -> int:
    """Returns the version to give a new node. `like` is a node of the same op and types, if there is one.

    `needed_version` knows what float and quantized data need. For other types, only `like` can tell.
    """
    if node.op == "RESHAPE":
        return 1
    rank_limit = max_rank(node.op)
    require(rank_limit is None or all(x.rank <= rank_limit for x in node.inputs), "no runtime takes that many axes")
    data = data_input(node)
    if data.dtype == "float32" and node.op != "CAST" and not any(x.quantization or x.is_sparse for x in node.inputs):
        return needed_version(node)
    # A quantized node may have owed its version to its rank, which the rule may have lowered.
    if like and not (rank_limit and data.quantization):
        return max(like.version, needed_version(node))
    is_known = data.quantization and node.op != "TILE"
    require(is_known, f"litepick does not know which version of {node.op} takes {data.dtype} values")
    return needed_version(node)


def same_type(first: Tensor, second: Tensor) -> bool:
    """Whether both tensors have the same element type and the same quantization."""
    return (first.dtype, first.quantization) == (second.dtype, second.quantization)


def stored_constant(graph: WorkingGraph, x: Tensor) -> Tensor | None:
    """Returns `x` if it is a constant, the constant that a DEQUANTIZE unpacks into `x`, or else None."""
    if x.is_constant:
        return x
    unpacker = graph.producer(x, "DEQUANTIZE")
    if unpacker and unpacker.input().is_constant and unpacker.input().shape == x.shape:
        return unpacker.input()
    return None


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    axes = [set(sizes) - {1} for sizes in zip(*(with_rank(shape, rank) for shape in shapes), strict=True)]
    require(all(len(sizes) <= 1 for sizes in axes), "the operands' shapes cannot be broadcast together")
    return tuple(max(sizes, default=1) for sizes in axes)


def _new_tensor(like: Tensor, shape: Shape) -> Tensor:
    return Tensor(NEW, "", like.dtype, shape, quantization=like.quantization)


def _shape_signature(shape: Shape, has_open_batch: bool) -> Shape:
    return (-1, *shape[1:]) if has_open_batch and shape[:1] == (1,) else shape
