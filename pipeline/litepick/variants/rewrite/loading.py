"""Turns a file's subgraph into a draft, and marks the nodes that no rule may touch."""

from dataclasses import replace

from litepick.backends.dynamic import dynamic_nodes, shape_arithmetic
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.draft import Draft, Step, as_subgraph
from litepick.variants.rewrite.open_batch import is_per_sample

_RANDOM = frozenset({"RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL", "STABLEHLO_RNG_BIT_GENERATOR"})
_UNSIZED_TYPES = frozenset({"string", "resource", "variant"})


def load(subgraph: Subgraph) -> Draft:
    unknown = unknown_shapes(subgraph)
    weights = {node.output for node in subgraph.nodes if node.op == "DEQUANTIZE" and node.input().is_constant}

    def is_understood(node: Node) -> bool:
        # A reshape's result says all that its second input does.
        tensors = (*node.inputs[: 1 if node.op == "RESHAPE" else None], *node.outputs)
        if not (node.input() and node.outputs and all(node.outputs)):
            return False
        if any(x in unknown or x.dtype in _UNSIZED_TYPES or min(x.shape, default=1) < 1 for x in tensors):
            return False
        is_fixed = not any(-1 in x.shape_signature for x in tensors)
        return is_fixed or is_per_sample(node, lambda x: x.is_constant or x in weights)

    def as_step(node: Node) -> Step:
        has_state = node.has_side_effects or any(x.is_variable for x in (*node.inputs, *node.outputs))
        has_effects = has_state or node.is_custom or bool(node.calls) or node.op in _RANDOM
        parts = (node.index, node.op, node.version, node.inputs, node.outputs, node.options, node.is_custom)
        frozen = has_effects or not is_understood(node)
        return Step(*parts, origin=node.index, is_original=True, frozen=frozen, has_effects=has_effects)

    return Draft(map(as_step, subgraph.nodes), subgraph.outputs)


def unknown_shapes(subgraph: Subgraph) -> set[Tensor]:
    """The tensors whose shape depends on the inputs' values. Older files store a shape for them all the same."""
    settled = {x for x in subgraph.tensors if x.is_constant}
    settled |= {x for node in shape_arithmetic(subgraph) for x in node.outputs}
    unknown: set[Tensor] = set()
    for node in _dynamic_nodes(subgraph):
        # As it would be with every input's shape fixed, and the arithmetic on shapes worked out.
        inputs = (replace(x, shape_signature=(), data=memoryview(b"") if x in settled else None) for x in node.inputs)
        if is_dynamic(as_subgraph([replace(node, inputs=tuple(inputs))])):
            unknown.update(node.outputs)
    for node in subgraph.nodes:
        if not unknown.isdisjoint(node.inputs):
            unknown.update(node.outputs)
        elif node.is_custom or node.calls:
            unknown.update(x for x in node.outputs if not x.shape and x.dtype == "float32")
    return unknown


def is_dynamic(subgraph: Subgraph) -> bool:
    return bool(_dynamic_nodes(subgraph))


def _dynamic_nodes(subgraph: Subgraph) -> list[Node]:
    """Of this subgraph's own nodes, apart from what it calls."""
    nodes = (node for node in subgraph.nodes if not node.calls)
    return dynamic_nodes(Graph((Subgraph(0, "", subgraph.tensors, nodes, subgraph.inputs, subgraph.outputs),)))[0]
