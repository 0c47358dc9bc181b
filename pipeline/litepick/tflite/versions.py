"""The version that each op needs once it is quantized, and the oldest runtime that can run a set of nodes.

ai-edge-quantizer leaves every op at its float version. An older runtime would then load a file that it cannot run,
and a delegate would take nodes that it cannot compute. The rules are those of LiteRT's op_version.cc.
"""

from collections.abc import Collection
from typing import Any

from litepick.config.runtime import tflite_version
from litepick.tflite import schema
from litepick.tflite.graph import ABSENT, Node, Quantization, Tensor
from litepick.tflite.kernel_faults import faults_of
from litepick.tflite.releases import OLDEST_RELEASE, first_release, integer_version

# Float activations and int8 weights: with one scale, then with one per channel.
_HYBRID_VERSIONS = {
    "CONV_2D": (2, 5),
    "DEPTHWISE_CONV_2D": (4, 6),
    "FULLY_CONNECTED": (3, 12),
    "EMBEDDING_LOOKUP": (1, 4),
}
_NARROW_WEIGHT_VERSIONS = {
    "int4": {"CONV_2D": 7, "DEPTHWISE_CONV_2D": 7, "FULLY_CONNECTED": 10, "EMBEDDING_LOOKUP": 4},
    "int2": {"FULLY_CONNECTED": 14, "EMBEDDING_LOOKUP": 5},
}
_DEQUANTIZE_VERSIONS = {"int8": 2, "int16": 3, "float16": 3, "int4": 6, "int2": 7}
_DATA_INPUT = {"SPLIT": 1, "TRANSPOSE_CONV": 2}


def hybrid_version(op: str, per_channel: bool) -> int:
    return _HYBRID_VERSIONS[op][per_channel]


def true_version(node: Node) -> int:
    """The version that the file states, or the one that the node's types need if that is higher."""
    return node.version if node.is_custom else max(node.version, _version_for_types(node))


def runtime_needed(nodes: Collection[Node]) -> str:
    """The oldest TensorFlow Lite that runs these nodes on one of its CPU paths, such as `2.17.0`."""
    releases = [first_release(node.op, true_version(node)) for node in nodes]
    releases += [
        (*tflite_version(fault.fixed_in), 0)
        for node in nodes
        for fault in faults_of(node)
        if fault.fixed_in and fault.builtin and fault.xnnpack
    ]
    return ".".join(map(str, max(releases, default=OLDEST_RELEASE)))


def stamp_versions(tree: Any) -> None:
    """Raises each node's version to what its types need, and the file's `min_runtime_version` with them."""
    # Imported late because it loads NumPy, which a stage that only describes a file does not need.
    from litepick.tflite.tree import add_buffer, code_for, op_name

    nodes = []
    for subgraph in tree.subgraphs:
        for operator in subgraph.operators:
            nodes.append(node := _as_node(tree, subgraph, operator, op_name(tree, operator)))
            if (needed := true_version(node)) > node.version:
                operator.opcodeIndex = code_for(tree, node.op, needed)
    for entry in tree.metadata:
        if entry.name == b"min_runtime_version":
            entry.buffer = add_buffer(tree, runtime_needed(nodes).encode().ljust(16, b"\0"))


def _version_for_types(node: Node) -> int:
    op, output = node.op, node.output
    data, weights = node.input(_DATA_INPUT.get(op, 0)), node.input(1)
    if op == "QUANTIZE":
        return 2 if output.dtype == "int16" else 1
    if op == "DEQUANTIZE":
        return 5 if data.dtype == "int8" and len(_scales(data)) > 1 else _DEQUANTIZE_VERSIONS.get(data.dtype, 1)
    if op in _HYBRID_VERSIONS:
        if (op, data.dtype, weights.dtype) == ("FULLY_CONNECTED", "int16", "int4"):
            return 13
        if op in _NARROW_WEIGHT_VERSIONS.get(weights.dtype, {}):
            return _NARROW_WEIGHT_VERSIONS[weights.dtype][op]
        if weights.dtype == "int8" and output.dtype == "float32":
            return hybrid_version(op, len(_scales(weights)) > 1)
    if data.dtype not in ("int8", "int16") or not _scales(data):
        return 1
    if (op, data.dtype) == ("MUL", "int8") and data.scale * weights.scale >= output.scale:
        return 3
    return integer_version(op, 8 if data.dtype == "int8" else 16)


def _scales(tensor: Tensor) -> tuple[float, ...]:
    return tensor.quantization.scales if tensor.quantization else ()


def _as_node(tree: Any, subgraph: Any, operator: Any, op: str) -> Node:
    """The operator with its tensors. Its options are left out, since the oldest runtime does not depend on them."""

    def as_tensor(index: int) -> Tensor:
        if index == ABSENT.index:
            return ABSENT
        stored = subgraph.tensors[index]
        scales = None if stored.quantization is None else stored.quantization.scale
        quantization = Quantization(tuple(scales), (0,)) if scales is not None and len(scales) else None
        data = tree.buffers[stored.buffer].data
        view = None if data is None else memoryview(bytes(data) if isinstance(data, list) else data)
        return Tensor(index, "", schema.DTYPES[stored.type], tuple(stored.shape), (), quantization, view)

    inputs, outputs = (tuple(map(as_tensor, indices)) for indices in (operator.inputs, operator.outputs))
    return Node(0, op, tree.operatorCodes[operator.opcodeIndex].version, inputs, outputs, {})
