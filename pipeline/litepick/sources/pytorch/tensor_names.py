"""Names the converted file's tensors after the source's modules, such as `encoder.layer.3.output.dense`."""

import re
from collections import Counter

from litepick.sources.pytorch.flatten import ops_tagged_in
from litepick.sources.pytorch.program import Program
from litepick.tflite.graph import Graph, Node
from litepick.tflite.layers import WEIGHTED_OPS, module_layers
from litepick.tflite.tensor import Tensor

# The source ops that a node with weights can come from. Other nodes mostly have their source op's name.
_WEIGHTED_SOURCE = re.compile(r"conv|linear|matmul|mm$|einsum|embedding")


def name_tensors(graph: Graph, program: Program) -> None:
    nodes = [node for node in graph.all_nodes() if node.outputs]
    # A model's output has the signature's name, so there only the weights tell the module.
    layers = module_layers([(_own_module(node.op, [node.output, *_weights(node)], program), node.op) for node in nodes])
    names = {tensor: f"{layer}.weight" for node, layer in zip(nodes, layers, strict=True) for tensor in _weights(node)}
    for node, layer in zip(nodes, layers, strict=True):
        names |= {tensor: f"{layer}:{index}" if index else layer for index, tensor in enumerate(node.outputs)}
    uses: Counter[str] = Counter()
    for tensor in graph.all_tensors():
        name = names.get(tensor, "constant")
        tensor.name = f"{name}:{uses[name]}" if uses[name] else name
        uses[name] += 1


def _weights(node: Node) -> list[Tensor]:
    return [node.input(1)] if node.op in WEIGHTED_OPS else []


def _own_module(op: str, tensors: list[Tensor], program: Program) -> str:
    """Returns the source's module that a node came from, going by the tags in its tensors' names.

    Those names also list a fused norm and activation, and earlier ops with which the node shares a constant. So an op
    of the node's own kind is preferred.
    """
    tagged = (ops_tagged_in(tensor.name, program) for tensor in tensors)
    fused = next(filter(None, tagged), [])
    if op in WEIGHTED_OPS:
        alike = [source for source in fused if _WEIGHTED_SOURCE.search(source.name)]
    else:
        alike = [source for source in fused if source.name.strip("_") == op.lower()]
    return (alike or fused)[-1].module if fused else ""
