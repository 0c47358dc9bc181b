"""Walks a graph, and hands each node to its translation."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from litepick.core.errors import ModelError
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.tensor import Tensor
from litepick.variants.coreml.library import mb, mil, types
from litepick.variants.coreml.translate import (
    control_flow,
    detection,
    elementwise,
    images,
    indexing,
    matrices,
    reductions,
    shapes,
)
from litepick.variants.coreml.translate.constants import is_quantized, mil_type, read_constant
from litepick.variants.coreml.translate.fusion import fuse
from litepick.variants.coreml.translate.matrices import COMPLEX_OPS, Complex
from litepick.variants.coreml.translate.op import Op, Translation
from litepick.variants.coreml.translate.overflow import first_overflow
from litepick.variants.coreml.translate.values import Unsupported, Value

_MODULES = (control_flow, detection, elementwise, images, indexing, matrices, reductions, shapes)
OPS: dict[str, Translation] = {name: function for module in _MODULES for name, function in module.OPS.items()}
# These only move elements, so they apply to each part of a complex number.
_MOVES = frozenset(["EXPAND_DIMS", "GATHER", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE"])
_MAX_REASON_CHARS = 120


def build_program(
    inputs: Mapping[str, tuple[Sequence[int], str]], body: Callable[[list[Value]], Mapping[str, Value]], opset: Any
) -> Any:
    """`inputs` gives each name a shape and a MIL type. `body` returns the outputs by name."""
    # These counters name the layers, so a file would otherwise depend on what was converted before it.
    mb.name_count.clear()
    placeholders = {
        name: mb.placeholder(tuple(shape) or (1,), types.string_to_builtin(dtype))
        for name, (shape, dtype) in inputs.items()
    }
    with mil.Function(placeholders, opset_version=opset) as function:
        outputs = body([Value.of(function.inputs[name]).reshape(shape) for name, (shape, _) in inputs.items()])
        function.set_outputs([mb.identity(x=value.numeric.var(), name=name) for name, value in outputs.items()])
    program = mil.Program()
    program.add_function("main", function)
    return program


def translate(graph: Graph, index: int, inputs: Sequence[Value]) -> list[Value]:
    """Translates a subgraph, and returns its outputs.

    If Core ML cannot express an op, it raises a `ModelError` that names the op and its layer.
    """
    subgraph = graph.subgraphs[index]
    values: dict[Tensor, Any] = dict(zip(subgraph.inputs, inputs, strict=True))

    def value_of(tensor: Tensor) -> Any:
        if tensor and tensor not in values:
            if not tensor.is_constant:
                raise Unsupported("it reads a variable")
            values[tensor] = Value.constant(read_constant(tensor))
        return values.get(tensor)

    nodes = fuse(subgraph)
    if missing := {node.op: node for node in reversed(nodes) if node.op not in OPS and node.op not in COMPLEX_OPS}:
        raise ModelError(f"there is no translation of {', '.join(map(_name, reversed(missing.values())))}")
    if overflowing := first_overflow(subgraph):
        raise ModelError(f"{_name(overflowing)} reads integers that can overflow 32 bits, and Core ML has no int64")
    for node in nodes:
        try:
            results = _translate_node(node, subgraph, graph, list(map(value_of, node.inputs)))
        # MIL's builder raises ValueError for a form of op that it does not take.
        except (Unsupported, ValueError) as error:
            reason = str(error).partition("\n")[0][:_MAX_REASON_CHARS]
            raise ModelError(f"there is no translation of {_name(node)}: {reason}") from error
        values.update(zip(node.outputs, results, strict=True))
    outputs = list(map(value_of, subgraph.outputs))
    if any(isinstance(output, Complex) for output in outputs):
        raise ModelError("an output is complex, and Core ML has no complex numbers")
    return outputs


def _name(node: Node) -> str:
    return f"{node.op} (layer {node.layer!r})"


def _translate_node(node: Node, subgraph: Subgraph, graph: Graph, inputs: list[Any]) -> Sequence[Value | Complex]:
    op = Op(node, subgraph, graph, partial(translate, graph))
    if not any(isinstance(value, Complex) for value in inputs):
        result = OPS[node.op](op, *inputs)
    elif node.op in _MOVES:
        result = Complex(*(OPS[node.op](op, part, *inputs[1:]) for part in inputs[0]))
    elif node.op in COMPLEX_OPS:
        result = COMPLEX_OPS[node.op](op, *inputs)
    else:
        raise Unsupported("Core ML has no complex numbers")
    if isinstance(result, Complex):
        return [result]
    if node.activation != "NONE":
        result = elementwise.OPS[node.activation](op, result)
    return list(map(_as_tensor, result if isinstance(result, list) else [result], node.outputs))


def _as_tensor(value: Value, tensor: Tensor) -> Value:
    """Casts the value to the tensor's type, and rounds it to the tensor's steps if that is quantized."""
    value = value.cast(mil_type(tensor))
    if not (is_quantized(tensor) and tensor.scale) or value.data is not None:
        return value
    limits = np.iinfo(tensor.dtype)
    return elementwise.fake_quantize(
        value, tensor.scale, limits.min - tensor.zero_point, limits.max - tensor.zero_point
    )
