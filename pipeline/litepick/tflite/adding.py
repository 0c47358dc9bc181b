"""Adds new steps before or after a signature's nodes, and gives the signature the inputs and outputs that result."""

from collections.abc import Iterable, Mapping
from typing import Any

from litepick.tflite.graph import Graph, new_node
from litepick.tflite.tensor import NEW, Shape, Tensor


class NodeAdder:
    """Every new node gets a layer name that starts with `prefix`."""

    def __init__(self, graph: Graph, signature: str, prefix: str) -> None:
        self._graph, self._key, self._prefix = graph, signature, prefix
        self.subgraph = graph.subgraph(signature)
        self._next_index = len(self.subgraph.nodes)

    def op(self, op: str, inputs: Iterable[Tensor], shape: Shape, dtype: str = "float32", **options: Any) -> Tensor:
        """Adds a node with one output, and returns that output."""
        return self.op_with_outputs(op, inputs, [(shape, dtype)], **options)[0]

    def unary(self, op: str, x: Tensor) -> Tensor:
        return self.op(op, [x], x.shape)

    def op_with_outputs(
        self, op: str, inputs: Iterable[Tensor], results: Iterable[tuple[Shape, str]], **options: Any
    ) -> list[Tensor]:
        """Adds a node whose outputs have these shapes and types."""
        name = f"{self._prefix}/{op.lower()}"
        outputs = [Tensor(NEW, name, dtype, shape) for shape, dtype in results]
        self.subgraph.add(new_node(op, inputs, outputs, self._next_index, **options))
        self._next_index += 1
        return outputs

    def set_interface(
        self, *, inputs: Mapping[str, Tensor] | None = None, outputs: Mapping[str, Tensor] | None = None
    ) -> None:
        """Replaces all of the signature's inputs, or all of its outputs. The tensors take these names."""
        signature = self._graph.signatures[self._key]
        if inputs is not None:
            self.subgraph.inputs, signature = tuple(inputs.values()), signature._replace(inputs=dict(inputs))
        if outputs is not None:
            self.subgraph.outputs, signature = tuple(outputs.values()), signature._replace(outputs=dict(outputs))
        for name, tensor in (*(outputs or {}).items(), *(inputs or {}).items()):
            tensor.name = name
        self._graph.signatures[self._key] = signature
