"""Adds signatures that compute only the first tokens of a text model's main signature.

Constants that run over the tokens, such as the positions' vectors or a causal mask, keep their first part. Whether the
answers stay the same is for the caller to check, since that depends on whether the model ignores its padding.
"""

from collections.abc import Collection, Iterable, Set
from dataclasses import replace

import numpy as np

from litepick.records.lengths import Length
from litepick.records.rows import Array
from litepick.tflite.graph import Graph, Node, Signature, Subgraph
from litepick.tflite.tensor import ABSENT, Shape, Tensor, constant
from litepick.variants.lengths.axes import windows_of
from litepick.variants.lengths.tracing import FixedLength, Tokens, Trace, fixed_by


def add_shorter_signatures(graph: Graph, signature: str, lengths: Iterable[Length]) -> None:
    """Raises `FixedLength`, and leaves the graph as it was, if its nodes do not allow that."""
    main, interface = graph.subgraph(signature), graph.signatures[signature]
    if looping := next((node for node in main.nodes if node.calls or node.has_side_effects), None):
        raise fixed_by(looping)
    trace = Trace(main)
    for name, tensor in interface.outputs.items():
        if trace.in_tensor(tensor):
            raise FixedLength(f"the output {name!r} has values for each token")
    subgraphs, signatures = list(graph.subgraphs), dict(graph.signatures)
    for length in lengths:
        if length.signature in signatures:
            raise FixedLength(f"it has a signature {length.signature!r} already")
        copy = _ShorterCopy(main, trace, length)
        inputs, outputs = (
            {name: copy.tensor(tensor) for name, tensor in side.items()}
            for side in (interface.inputs, interface.outputs)
        )
        signatures[length.signature] = Signature(length.signature, len(subgraphs), inputs, outputs)
        subgraphs.append(copy.subgraph(len(subgraphs)))
    graph.subgraphs, graph.signatures = tuple(subgraphs), signatures


def drop_signatures(graph: Graph, keys: Collection[str]) -> None:
    """Undoes `add_shorter_signatures`. Their subgraphs are the last ones, so no other changes its index."""
    dropped = {graph.signatures.pop(key).subgraph for key in keys}
    graph.subgraphs = tuple(subgraph for subgraph in graph.subgraphs if subgraph.index not in dropped)


class _ShorterCopy:
    def __init__(self, main: Subgraph, trace: Trace, length: Length) -> None:
        self._main, self._trace, self._length = main, trace, length
        self._copies: dict[tuple[Tensor, Set[Tokens]], Tensor] = {}

    def subgraph(self, index: int) -> Subgraph:
        nodes = list(map(self._node, self._main.nodes))
        return Subgraph.of(nodes, map(self.tensor, self._main.inputs), map(self.tensor, self._main.outputs), index)

    def tensor(self, tensor: Tensor, places: frozenset[Tokens] | None = None) -> Tensor:
        if not tensor:
            return ABSENT
        places = self._trace.in_tensor(tensor) if places is None else places
        if (tensor, places) not in self._copies:
            shape = self._cut_shape(tensor.shape, places)
            copy = tensor.like(name=f"{self._length.signature}:{len(self._copies)}", shape=shape, shape_signature=shape)
            self._copies[tensor, places] = copy
            copy.block_parameters = tuple(map(self.tensor, tensor.block_parameters))
            if tensor.is_constant and places:
                copy.set_values(self._cut_values(tensor.values(), places))
        return self._copies[tensor, places]

    def _node(self, node: Node) -> Node:
        operands = []
        for position, tensor in enumerate((*node.inputs, *node.outputs)):
            places = self._trace.in_operand(node, position)
            has_many_scales = tensor.quantization and tensor.quantization.per_channel
            if places and (has_many_scales or (tensor.is_constant and not tensor.is_dense_constant)):
                raise fixed_by(node)
            operands.append(self.tensor(tensor, places))
        inputs, outputs = tuple(operands[: len(node.inputs)]), tuple(operands[len(node.inputs) :])
        intermediates = tuple(map(self.tensor, node.intermediates))
        copy = replace(node, inputs=inputs, outputs=outputs, intermediates=intermediates, options=dict(node.options))
        if node.op in ("SLICE", "STRIDED_SLICE"):
            self._fit_bounds(node, copy)
        elif node.op in ("GATHER", "GATHER_ND") and copy.input().shape != node.input().shape:
            self._fit_indices(node, copy)
        elif copy.output.shape != node.output.shape:
            _restate_shape(copy)
        return copy

    def _fit_bounds(self, node: Node, copy: Node) -> None:
        """Ends a slice where its output now ends, and makes sure that it still takes what its input has."""
        starts, ends = list(node.input(1).ints()), list(node.input(2).ints())
        for window in windows_of(node):
            size, taken = copy.input().shape[window.input_axis], window.taken
            kept = 1 if window.output_axis is None else copy.output.shape[window.output_axis]
            old_size = node.input().shape[window.input_axis]
            if window.entry is None or (size, kept) == (old_size, len(taken)):
                continue
            if taken != range(old_size):
                # A part can be cut only if its tokens come one after another, as in a table of positions.
                places = self._trace.in_operand(node, 0) | self._trace.in_tensor(node.output)
                cut_axes = (window.input_axis, window.output_axis)
                is_merged = any(place.step > 1 for place in places if place.axis in cut_axes)
                if taken.step != 1 or is_merged or taken.start + kept > size:
                    raise fixed_by(node)
            starts[window.entry] = taken.start
            ends[window.entry] = kept if node.op == "SLICE" else taken.start + kept
            if node.op == "STRIDED_SLICE":
                copy.options["end_mask"] &= ~(1 << window.entry)
        for position, bounds in ((1, starts), (2, ends)):
            if tuple(bounds) != node.input(position).ints():
                _set_parameter(copy, position, bounds)

    def _fit_indices(self, node: Node, copy: Node) -> None:
        """Renumbers a gather's constant indices, for an axis that has lost the entries of the later tokens."""
        indices, is_along_one_axis = copy.input(1), node.op == "GATHER"
        axes = [node.options["axis"] % node.input().rank] if is_along_one_axis else range(indices.shape[-1])
        for number, axis in enumerate(axes):
            places = [Tokens(0, place.step) for place in self._trace.in_operand(node, 0) if place.axis == axis]
            if not places:
                continue
            kept = self._cut_values(np.arange(node.input().shape[axis]), places)
            if not indices.is_constant:
                if kept[-1] >= len(kept):  # computed indices hold only if the entries keep their numbers
                    raise fixed_by(node)
                continue
            values, column = copy.input(1).values().copy(), ... if is_along_one_axis else (..., number)
            if not np.isin(values[column], kept).all():
                raise fixed_by(node)
            values[column] = np.searchsorted(kept, values[column])
            copy.inputs = (copy.input(), constant(values))

    def _cut_shape(self, shape: Shape, places: Iterable[Tokens]) -> Shape:
        sizes = list(shape)
        for place in places:
            sizes[place.axis] = sizes[place.axis] // self._trace.length * self._length.tokens
        return tuple(sizes)

    def _cut_values(self, values: Array, places: Iterable[Tokens]) -> Array:
        # Where one axis has two places, the outer one goes first, since cutting the inner one would change its step.
        for axis, step in sorted(places, key=lambda place: -place.step):
            before, after = values.shape[:axis], values.shape[axis + 1 :]
            by_token = values.reshape(*before, -1, self._trace.length, step, *after)
            values = by_token.take(range(self._length.tokens), axis + 1).reshape(*before, -1, *after)
        return np.ascontiguousarray(values)


def _restate_shape(node: Node) -> None:
    """Updates the parameter in which the node states its output's shape, if it has one."""
    shape = node.output.shape
    if node.op == "RESHAPE":
        node.options["new_shape"] = shape
        node.inputs = (node.input(), constant(np.array(shape, np.int32)))
    elif node.op in ("BROADCAST_TO", "FILL"):
        _set_parameter(node, 0 if node.op == "FILL" else 1, shape)
    elif node.op == "TILE":
        _set_parameter(node, 1, [size // old for size, old in zip(shape, node.input().shape, strict=True)])


def _set_parameter(node: Node, position: int, numbers: Iterable[int]) -> None:
    parameter = constant(np.array(list(numbers), node.input(position).dtype))
    node.inputs = (*node.inputs[:position], parameter, *node.inputs[position + 1 :])
