"""Makes a working copy of a file's subgraph, and freezes the nodes that no rule may touch."""

from collections import Counter
from dataclasses import replace

from litepick.backends.dynamic import dynamic_nodes, shape_arithmetic
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.tensor import Tensor
from litepick.tflite.versions import true_version
from litepick.variants.rewrite.open_batch import data_inputs, is_per_sample
from litepick.variants.rewrite.operands import has_valid_operands
from litepick.variants.rewrite.working_graph import WorkingGraph, WorkingNode, working_node

_RANDOM_OPS = frozenset({"RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL", "STABLEHLO_RNG_BIT_GENERATOR"})
_UNSIZED_TYPES = frozenset({"string", "resource", "variant"})
# Rules merge axes, and a file stores the size of an axis as an int32.
_MAX_TENSOR_SIZE = 2**31 - 1


def load(subgraph: Subgraph) -> WorkingGraph:
    """Returns the subgraph in the form that the rules edit.

    Each node gets the version that saving will give it, since that is the version that a delegate will see.
    """
    unknown = _tensors_of_unknown_shape(subgraph)
    weights = {node.output for node in subgraph.nodes if node.op == "DEQUANTIZE" and node.input().is_constant}
    writes = Counter([*subgraph.inputs, *(tensor for node in subgraph.nodes for tensor in node.outputs)])

    def why_frozen(node: Node) -> str:
        if not has_valid_operands(node):
            return "its operands do not fit its op"
        if any(writes[tensor] > 1 or tensor.is_constant for tensor in node.outputs):
            return "its output is also an input, a constant or another node's output"
        tensors = (*data_inputs(node), *node.outputs)
        if any(tensor in unknown or tensor.dtype in _UNSIZED_TYPES for tensor in tensors):
            return "the size of one of its tensors is known only during inference"
        if any(min(tensor.shape, default=1) < 1 or tensor.size > _MAX_TENSOR_SIZE for tensor in tensors):
            return "one of its tensors is empty or too large"
        has_open_size = any(-1 in tensor.shape_signature for tensor in tensors)
        if has_open_size and not is_per_sample(node, lambda tensor: tensor.is_constant or tensor in weights):
            return "it has an open size other than the batch, or is not known to treat each sample separately"
        return ""

    def loaded(node: Node) -> WorkingNode:
        has_effects = _has_effects(node)
        reason = "it is a custom op, has state, draws random numbers or runs a subgraph" if has_effects else ""
        copied = working_node(
            node, origin=node.index, is_original=True, why_frozen=reason or why_frozen(node), has_effects=has_effects
        )
        copied.version = true_version(node)
        return copied

    return WorkingGraph(map(loaded, subgraph.nodes), subgraph.outputs)


def has_dynamic_tensors(subgraph: Subgraph) -> bool:
    return bool(_dynamic_nodes(subgraph))


def _has_effects(node: Node) -> bool:
    has_state = node.has_side_effects or any(tensor.is_variable for tensor in (*node.inputs, *node.outputs))
    return has_state or node.is_custom or bool(node.calls) or node.op in _RANDOM_OPS


def _tensors_of_unknown_shape(subgraph: Subgraph) -> set[Tensor]:
    """Returns the tensors whose shape depends on the inputs' values. Older files store a shape even for these."""
    known = {tensor for tensor in subgraph.tensors if tensor.is_constant}
    known |= {tensor for node in shape_arithmetic(subgraph) for tensor in node.outputs}
    unknown: set[Tensor] = set()
    for node in _dynamic_nodes(subgraph):
        # Would the node still be dynamic if every input had a fixed shape, and the arithmetic on shapes were folded?
        inputs = tuple(
            replace(tensor, shape_signature=(), data=memoryview(b"") if tensor in known else None)
            for tensor in node.inputs
        )
        if has_dynamic_tensors(Subgraph.of([replace(node, inputs=inputs)], (), ())):
            unknown.update(node.outputs)
    for node in subgraph.nodes:
        if not unknown.isdisjoint(node.inputs):
            unknown.update(node.outputs)
        elif node.is_custom or node.calls:
            # A file gives no axes to a result whose shape the converter did not know.
            unknown.update(tensor for tensor in node.outputs if not tensor.shape and tensor.dtype == "float32")
    return unknown


def _dynamic_nodes(subgraph: Subgraph) -> list[Node]:
    """Leaves out the nodes that run other subgraphs, since each subgraph is rewritten separately."""
    nodes = (node for node in subgraph.nodes if not node.calls)
    return dynamic_nodes(Graph((Subgraph(0, "", (), nodes, subgraph.inputs, subgraph.outputs),)))[0]
