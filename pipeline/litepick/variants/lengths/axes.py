"""Says for each op which axes of its operands run over the same things, and so must keep the same size."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from litepick.backends.checks import by_op
from litepick.tflite.graph import Node
from litepick.variants.rewrite.operands import BINARY, REDUCTIONS, UNARY


class Axis(NamedTuple):
    operand: int  # a position among the node's inputs, followed by its outputs
    number: int


# Axes that can be cut only together. An axis that is alone in its link, such as one that is summed over, can be cut by
# itself. An axis that is in no link cannot be cut.
Link = list[Axis]


class Window(NamedTuple):
    """The part of one input axis that a slice takes."""

    input_axis: int
    output_axis: int | None  # None if the slice drops the axis
    taken: range
    entry: int | None  # its position in the slice's bounds, if they name it


def links_of(node: Node) -> list[Link]:
    return list(_LINKS[node.op](node)) if node.op in _LINKS else []


def windows_of(node: Node) -> Iterator[Window]:
    """Yields a window for each input axis of a SLICE or a STRIDED_SLICE, or none if its bounds are not constant."""
    shape, starts, ends = node.input().shape, node.input(1).ints(), node.input(2).ints()
    if not (starts and ends):
        return
    if node.op == "SLICE":
        for axis, start in enumerate(starts):
            yield Window(axis, axis, range(start, start + node.output.shape[axis]), axis)
        return
    strides, options = node.input(3).ints(), node.options
    if not strides or options["offset"] or options["ellipsis_mask"] or options["new_axis_mask"]:
        return
    kept = 0
    for axis, size in enumerate(shape):
        if axis >= len(starts):
            yield Window(axis, kept, range(size), None)
        elif options["shrink_axis_mask"] >> axis & 1:
            yield Window(axis, None, range(starts[axis] % size, starts[axis] % size + 1), axis)
            continue
        else:
            first = None if options["begin_mask"] >> axis & 1 else starts[axis]
            end = None if options["end_mask"] >> axis & 1 else ends[axis]
            yield Window(axis, kept, range(size)[first : end : strides[axis]], axis)
        kept += 1


def _output(node: Node, number: int) -> Axis:
    return Axis(len(node.inputs), number)


def _axes_in(node: Node, position: int, rank: int) -> set[int]:
    return {axis % rank for axis in node.input(position).ints()}


def _broadcast(node: Node, positions: Iterable[int], axes: Iterable[int]) -> Iterator[Link]:
    """Links these output axes with the inputs' axes that line up with them from the right, and are not repeated."""
    positions = list(positions)
    for axis in axes:
        from_right, size = node.output.rank - axis, node.output.shape[axis]
        shapes = {position: node.input(position).shape for position in positions}
        yield [_output(node, axis)] + [
            Axis(position, len(shape) - from_right)
            for position, shape in shapes.items()
            if len(shape) >= from_right and shape[-from_right] == size
        ]


def _elementwise(node: Node) -> Iterator[Link]:
    return _broadcast(node, range(len(node.inputs)), range(node.output.rank))


def _along_first_input(node: Node) -> Iterator[Link]:
    """The other inputs are parameters. Where the op repeats or pads an axis, only the output's axis can be cut."""
    if node.op in ("TILE", "BROADCAST_TO", "FILL") and not node.input(0 if node.op == "FILL" else 1).is_constant:
        return
    for link in _broadcast(node, [] if node.op == "FILL" else [0], range(node.output.rank)):
        repeats_one_value = node.op in ("BROADCAST_TO", "FILL") or (
            node.op == "TILE" and node.input().shape[link[0].number] == 1
        )
        if len(link) > 1 or repeats_one_value:
            yield link


def _over_positions(node: Node) -> Iterator[Link]:
    """A convolution keeps the axes that it neither strides over nor trims, but its weights fix its channels."""
    return (link for link in _broadcast(node, [0], range(node.output.rank - 1)) if len(link) > 1)


def _reduction(node: Node) -> Iterator[Link]:
    rank = node.input().rank
    reduced = _axes_in(node, 1, rank)
    kept = [axis for axis in range(rank) if axis not in reduced]
    if reduced:
        yield from ([Axis(0, axis)] for axis in reduced)
        for number, axis in enumerate(kept):
            yield [Axis(0, axis), _output(node, axis if node.output.rank == rank else number)]


def _transpose(node: Node) -> Iterator[Link]:
    for number, axis in enumerate(node.input(1).ints()):
        yield [Axis(0, axis % node.input().rank), _output(node, number)]


def _matrix_product(node: Node) -> Iterator[Link]:
    left, right, rank = node.input(0).rank, node.input(1).rank, node.output.rank
    rows, left_inner = (left - 1, left - 2) if node.options["adj_x"] else (left - 2, left - 1)
    right_inner, columns = (right - 1, right - 2) if node.options["adj_y"] else (right - 2, right - 1)
    yield from _broadcast(node, [0, 1], range(rank - 2))
    yield [Axis(0, rows), _output(node, rank - 2)]
    yield [Axis(1, columns), _output(node, rank - 1)]
    yield [Axis(0, left_inner), Axis(1, right_inner)]


def _gather(node: Node) -> Iterator[Link]:
    if node.op == "GATHER":
        table, indices = 0, 1
        axis, batch = node.options["axis"] % node.input().rank, node.options["batch_dims"]
    else:
        table, indices, axis, batch = 1, 0, 0, 0
    picked = node.input(indices).rank - batch
    for number in range(axis):
        yield [Axis(table, number), _output(node, number), *([Axis(indices, number)] if number < batch else [])]
    yield [Axis(table, axis)]
    yield from ([Axis(indices, batch + number), _output(node, axis + number)] for number in range(picked))
    for number in range(axis + 1, node.input(table).rank):
        yield [Axis(table, number), _output(node, number + picked - 1)]


def _gather_nd(node: Node) -> Iterator[Link]:
    *leading, depth = node.input(1).shape
    yield from ([Axis(0, number)] for number in range(depth))
    yield from ([Axis(1, number), _output(node, number)] for number in range(len(leading)))
    for number in range(depth, node.input().rank):
        yield [Axis(0, number), _output(node, len(leading) + number - depth)]


def _slice(node: Node) -> Iterator[Link]:
    for window in windows_of(node):
        ends = [Axis(0, window.input_axis)]
        if window.output_axis is not None:
            ends.append(_output(node, window.output_axis))
        if window.taken == range(node.input().shape[window.input_axis]):
            yield ends
        else:
            yield from ([end] for end in ends)


def _join_or_split(node: Node) -> Iterator[Link]:
    """Links every axis of the parts and the whole, except the one along which they are joined or split."""
    tensors = [*node.inputs, *node.outputs]
    whole = {"SPLIT": 1, "SPLIT_V": 0, "UNPACK": 0}.get(node.op, len(node.inputs))
    parts = range(len(node.inputs), len(tensors)) if whole < len(node.inputs) else range(len(node.inputs))
    rank = tensors[whole].rank
    named = (node.options["axis"],) if "axis" in node.options else node.input(0 if node.op == "SPLIT" else 2).ints()
    for axis in (axis for axis in range(rank) if named and axis != named[0] % rank):
        lacks_axis = node.op in ("PACK", "UNPACK") and axis > named[0] % rank
        yield [Axis(whole, axis), *(Axis(part, axis - lacks_axis) for part in parts)]


def _one_hot(node: Node) -> Iterator[Link]:
    new_axis = node.options["axis"] % node.output.rank
    return ([Axis(0, axis), _output(node, axis + (axis >= new_axis))] for axis in range(node.input().rank))


_LINKS: dict[str, Callable[[Node], Iterator[Link]]] = by_op(
    {
        f"{UNARY} {BINARY} ADD_N SELECT SELECT_V2 ZEROS_LIKE SOFTMAX LOG_SOFTMAX L2_NORMALIZATION": _elementwise,
        "CUMSUM PAD PADV2 TILE BROADCAST_TO FILL": _along_first_input,
        "CONV_2D DEPTHWISE_CONV_2D": _over_positions,
        f"{REDUCTIONS} ARG_MAX ARG_MIN": _reduction,
        "TRANSPOSE": _transpose,
        "BATCH_MATMUL": _matrix_product,
        "GATHER EMBEDDING_LOOKUP": _gather,
        "GATHER_ND": _gather_nd,
        "SLICE STRIDED_SLICE": _slice,
        "CONCATENATION PACK UNPACK SPLIT SPLIT_V": _join_or_split,
        "ONE_HOT": _one_hot,
    }
)
