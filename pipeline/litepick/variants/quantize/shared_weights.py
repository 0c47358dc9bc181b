"""Finds the float weights that more than one node reads.

A file stores equal bytes once. So weights are shared whether the nodes read one tensor, two tensors on one buffer or
two equal buffers. If those nodes were changed in different ways, the file would hold the weights twice.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from litepick.tflite.graph import Graph, Node
from litepick.tflite.tensor import Tensor
from litepick.variants.quantize.composition import CONVOLUTIONS, LOOKUPS, weights_of
from litepick.variants.quantize.plan import Place

_LAYERS = CONVOLUTIONS | {"FULLY_CONNECTED"}
OPS_WITH_WEIGHTS = _LAYERS | LOOKUPS | {"BATCH_MATMUL"}
# Smaller constants are often equal by chance, as zeros for padding are, and a second copy costs next to nothing.
_MIN_CONSTANT_SIZE = 1024


class Reader(NamedTuple):
    """A node, and the tensor through which it reads shared weights."""

    place: Place
    node: Node
    tensor: Tensor


class SharedWeights:
    def __init__(self, graph: Graph) -> None:
        self.groups = _groups(graph)  # the readers of each shared array
        self._linked: dict[Place, frozenset[Place]] = {}
        for group in self.groups:
            linked = self.with_sharers(reader.place for reader in group)
            self._linked |= dict.fromkeys(linked, linked)

    def __contains__(self, place: Place) -> bool:
        """Whether this node shares weights with another."""
        return place in self._linked

    def with_sharers(self, places: Iterable[Place]) -> frozenset[Place]:
        """Returns these places, and those of all nodes that share weights with them, directly or through others."""
        return frozenset[Place]().union(*{self._linked.get(place) or frozenset({place}) for place in places})


def _groups(graph: Graph) -> list[list[Reader]]:
    readers = [
        Reader((subgraph.index, node.index), node, tensor)
        for subgraph in graph.subgraphs
        for node in subgraph.nodes
        for tensor in node.inputs
        if _is_weights(tensor, node)
    ]
    # Only tensors of the same size can be equal, so the others need no hashing.
    size_counts = Counter(reader.tensor.size for reader in readers)
    candidates = [reader for reader in readers if size_counts[reader.tensor.size] > 1]
    digests = {tensor: hashlib.sha256(tensor.data or b"").digest() for tensor in {r.tensor for r in candidates}}
    groups: dict[bytes, list[Reader]] = defaultdict(list)
    for reader in candidates:
        groups[digests[reader.tensor]].append(reader)
    return [group for group in groups.values() if len({reader.place for reader in group}) > 1]


def _is_weights(tensor: Tensor, reader: Node) -> bool:
    if tensor.dtype not in ("float32", "float16") or not tensor.is_dense_constant:
        return False
    # An integer bias has the scale of its own layer's input, so each layer needs its own copy, however long that is.
    if reader.op in _LAYERS and tensor is reader.input(3 if reader.op == "TRANSPOSE_CONV" else 2):
        return False
    is_matrix = sum(length > 1 for length in tensor.shape) > 1
    is_layer_matrix = is_matrix and reader.op in OPS_WITH_WEIGHTS and tensor is weights_of(reader)
    return is_layer_matrix or tensor.size >= _MIN_CONSTANT_SIZE
