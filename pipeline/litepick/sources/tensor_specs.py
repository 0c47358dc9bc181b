"""Reads from a .tflite what its inputs and outputs are, and whether it is quantized."""

from collections.abc import Mapping

from litepick.records.source import Quantization, TensorSpec
from litepick.tflite.graph import Graph
from litepick.tflite.tensor import Tensor


def inputs_of(graph: Graph, signature: str) -> list[TensorSpec]:
    return _specs(graph.signatures[signature].inputs, graph.subgraph(signature).inputs)


def outputs_of(graph: Graph, signature: str) -> list[TensorSpec]:
    """Returns the outputs with their stored shapes. Some ops set their true shape only when they run."""
    return _specs(graph.signatures[signature].outputs, graph.subgraph(signature).outputs)


def is_quantized(graph: Graph) -> bool:
    tensors = (tensor for subgraph in graph.subgraphs for tensor in subgraph.tensors)
    return any(tensor.quantization and "int" in tensor.dtype for tensor in tensors)


def _specs(named: Mapping[str, Tensor], in_order: tuple[Tensor, ...]) -> list[TensorSpec]:
    specs = [
        TensorSpec(
            name=name,
            shape=list(tensor.shape),
            dtype=tensor.dtype,
            index=in_order.index(tensor),
            quantization=(
                Quantization(scale=tensor.scale, zero_point=tensor.zero_point)
                if tensor.scale and "int" in tensor.dtype
                else None
            ),
        )
        for name, tensor in named.items()
    ]
    return sorted(specs, key=lambda spec: spec.index)
