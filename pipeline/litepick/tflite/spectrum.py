"""Finds the nodes that turn a waveform into a spectrogram, which need float32.

The power in a spectrum's bins spans more than 100 dB. int8 holds 48 dB, and fp16 holds 90 dB at full precision. The
nodes are found by their structure, because converters and rewrites do not keep their names.
"""

from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.tensor import Tensor

_PRODUCTS = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL"}
_MOVES = {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE"}
# After a product, these ops show that a path runs through a network. Before it, they may just clip the waveform.
_NETWORK_OPS = {
    *("RELU", "RELU6", "RELU_N1_TO_1", "LEAKY_RELU", "PRELU", "ELU", "GELU", "HARD_SWISH"),
    *("LOGISTIC", "TANH", "SOFTMAX", "MAX_POOL_2D", "UNIDIRECTIONAL_SEQUENCE_LSTM", "WHILE"),
}
# A network that ends in the length of a vector looks the same, but gives far fewer values.
_MIN_SPECTRUM_VALUES = 64
# The strength of a picture's edges is a sum of two squares too, but its filters are far smaller than a Fourier matrix.
_MIN_MATRIX_VALUES = 100


def spectrogram_nodes(subgraph: Subgraph) -> list[Node]:
    """Returns the nodes from the waveform up to the logarithm, or up to the first learned layer if there is none."""
    members: set[Node] = set()
    spectra: set[Tensor] = set()
    for node in subgraph.counted:
        if _gives_power(node, subgraph) and _is_transform(ancestors := _ancestors(node, subgraph), subgraph):
            members |= ancestors
            spectra.add(node.output)
        elif spectra.intersection(node.inputs) and not _is_learned(node, subgraph):
            members.add(node)
            if node.op != "LOG":
                spectra.update(node.outputs)
    return [node for node in subgraph.nodes if node in members]


def _gives_power(node: Node, subgraph: Subgraph) -> bool:
    """Returns whether the node adds the squares of real and imaginary parts."""
    if node.output.size < _MIN_SPECTRUM_VALUES:
        return False
    if node.op == "SUM":
        return node.input().size == 2 * node.output.size and _is_square(node.input(), subgraph)
    return node.op == "COMPLEX_ABS" or (node.op == "ADD" and all(_is_square(x, subgraph) for x in node.inputs))


def _is_square(tensor: Tensor, subgraph: Subgraph) -> bool:
    node = subgraph.producers.get(tensor)
    while node and node.op in _MOVES:
        node = subgraph.producers.get(node.input())
    if node is None:
        return False
    if node.op == "POW":
        return node.input(1).size == 1 and node.input(1).numbers() == (2,)
    return node.op == "SQUARE" or (node.op == "MUL" and node.input(0) is node.input(1))


def _ancestors(node: Node, subgraph: Subgraph) -> set[Node]:
    """Returns the node, and all the nodes whose results reach it."""
    reached, pending = {node}, [node]
    while pending:
        producers = {subgraph.producers[tensor] for tensor in pending.pop().inputs if tensor in subgraph.producers}
        pending += producers - reached
        reached |= producers
    return reached


def _is_transform(nodes: set[Node], subgraph: Subgraph) -> bool:
    """Returns whether the nodes can be a Fourier transform, whose products have no bias and no activation."""
    transformed: set[Tensor] = set()
    for node in (node for node in subgraph.nodes if node in nodes):
        if node.op in _PRODUCTS or node.op == "RFFT2D" or transformed.intersection(node.inputs):
            if node.op in _NETWORK_OPS or node.activation != "NONE" or _has_bias(node, subgraph):
                return False
            transformed.update(node.outputs)
    return any(node.op == "RFFT2D" or _has_large_matrix(node, subgraph) for node in nodes)


def _has_bias(node: Node, subgraph: Subgraph) -> bool:
    return node.op in _PRODUCTS and any(bias.real_values().any() for bias in _constants(node.inputs[2:], subgraph))


def _has_large_matrix(node: Node, subgraph: Subgraph) -> bool:
    matrices = _constants(node.inputs[:2], subgraph)
    return node.op in _PRODUCTS and any(matrix.size >= _MIN_MATRIX_VALUES for matrix in matrices)


def _is_learned(node: Node, subgraph: Subgraph) -> bool:
    """Returns whether the node belongs to the network. A mel filter bank does not, and has no negative weight."""
    if node.op not in _PRODUCTS:
        return node.op in _NETWORK_OPS
    return not any(matrix.real_values().min() >= 0 for matrix in _constants(node.inputs[:2], subgraph))


def _constants(operands: tuple[Tensor, ...], subgraph: Subgraph) -> list[Tensor]:
    """Returns the constants among the operands, including the stored form of those that a DEQUANTIZE unpacks."""
    producers = (subgraph.producers.get(tensor) for tensor in operands)
    packed = (producer.input() for producer in producers if producer and producer.op == "DEQUANTIZE")
    return [tensor for tensor in (*operands, *packed) if tensor.is_dense_constant]
