"""Puts stored weights into a graph.

No lookup of fewer than 8 bits is right on TensorFlow Lite 2.17, so a coded table is unpacked by plain nodes, which
touch only the rows that are looked up:

    Lookup(table, ids) -> (Decode(stage 1) + Decode(stage 2)) * Decode(scales)
    Decode(codes, book) = EmbeddingLookup(Cast(Gather(codes, ids)), book)
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from litepick.tflite.graph import Graph, Node, Subgraph, new_node
from litepick.tflite.tensor import NEW, Quantization, Shape, Tensor, constant, constant_of_numbers
from litepick.variants.quantize.budget.codebook import ENTRIES, Coded, CodedTable, code_scales
from litepick.variants.quantize.budget.storage import IntegerWeights, Stored
from litepick.variants.quantize.budget.weights import WeightArray
from litepick.variants.quantize.composition import LOOKUPS, ids_of, weights_of
from litepick.variants.quantize.tied_lookups import connect_table


def with_weights(base: Graph, weights: Mapping[WeightArray, Stored]) -> Graph:
    """Returns a copy of `base`, which is the float graph or one made from it whose tensors kept their indices."""
    graph = base.copy()
    edits = [
        (subgraph := graph.subgraphs[number], subgraph.producers[subgraph.tensors[node.output.index]], stored)
        for array, stored in weights.items()
        for (number, _), node in array.readers.items()
    ]
    # Layers that read one tensor, as the steps of an unrolled RNN do, go on doing so, and its scales are stored once.
    replacements: dict[Tensor, Tensor] = {}
    for subgraph, node, stored in edits:
        if isinstance(stored, CodedTable):
            _Unpacker(subgraph, node).replace_lookup(stored)
        elif node.op not in LOOKUPS:
            old = node.input(1)
            _set_layer_weights(subgraph, node, stored, replacements.setdefault(old, _as_tensor(stored, old)))
        elif stored.bits == 4:
            _Unpacker(subgraph, node).replace_lookup(_as_coded_table(stored))
        else:
            table = weights_of(node)
            subgraph.set_inputs(node, [table.like() if tensor is table else tensor for tensor in node.inputs])
            connect_table(subgraph, node, _as_tensor(stored, table))
    for subgraph in graph.subgraphs:
        subgraph.drop_unused_tensors()
    return graph


def _open_shape(tensor: Tensor) -> Shape:
    """Returns the shape, with -1 where the app may resize it."""
    return tensor.shape_signature or tensor.shape


def _as_tensor(stored: IntegerWeights, old: Tensor) -> Tensor:
    quantization = Quantization(tuple(stored.scales.tolist()), (0,) * len(stored.scales))
    data = memoryview(stored.packed().ravel().data)
    return old.like(dtype=f"int{stored.bits}", data=data, quantization=quantization)


def _set_layer_weights(subgraph: Subgraph, layer: Node, stored: IntegerWeights, weights: Tensor) -> None:
    data, old, *others = layer.inputs
    if (bias := layer.input(2)).quantization:
        # An integer bias has the scale of the input times that of the weights.
        scales = stored.scales * np.float32(data.scale)
        values = np.rint(bias.values() * np.array(bias.quantization.scales) / scales).astype(bias.dtype)
        others = [constant(values, bias.name, Quantization(tuple(scales.tolist()), (0,) * len(scales)))]
    if layer.op == "CONV_2D" and stored.bits == 4 and data.dtype == "float32":
        weights.shape = weights.shape_signature = (old.shape[0], old.shape[-1])
        options = {"keep_num_dims": True, "fused_activation_function": layer.activation}
        subgraph.remove(layer)
        subgraph.add(new_node("FULLY_CONNECTED", [data, weights, *others], layer.outputs, layer.index, **options))
    else:
        subgraph.set_inputs(layer, [data, weights, *others])


def _as_coded_table(stored: IntegerWeights) -> CodedTable:
    """The codes are the very bytes that a dense layer reads as int4 weights, so a tied table is still stored once."""
    halves = np.stack([np.arange(ENTRIES) % 16, np.arange(ENTRIES) // 16], axis=1)
    pairs = np.where(halves < 8, halves, halves - 16).astype(np.float32)
    return CodedTable((Coded(stored.packed(), pairs),), code_scales(stored.scales[:, None]))


class _Unpacker:
    """Replaces a lookup with the nodes that unpack the rows of a coded table."""

    def __init__(self, subgraph: Subgraph, lookup: Node) -> None:
        self._subgraph, self._lookup, self._ids = subgraph, lookup, ids_of(lookup)
        self._is_resizable = -1 in lookup.output.shape_signature

    def replace_lookup(self, table: CodedTable) -> None:
        output = self._lookup.output
        self._subgraph.remove(self._lookup)
        blocks, *later_stages = (self._reshape(self._decode(stage), table.block_size) for stage in table.stages)
        for stage in later_stages:
            blocks = self._add("ADD", [blocks, stage], blocks.shape)
        scaled = self._add("MUL", [blocks, self._decode(table.scales)], blocks.shape)
        shape = constant_of_numbers(_open_shape(output))
        self._subgraph.add(new_node("RESHAPE", [scaled, shape], [output], self._lookup.index))

    def _decode(self, coded: Coded) -> Tensor:
        """Returns the entry of the book for each code in the rows that are looked up."""
        width = coded.codes.shape[1]
        shape, signature = (*self._ids.shape, width), (*_open_shape(self._ids), width)
        codes = self._add("GATHER", [constant(coded.codes), self._ids], shape, "uint8", shape_signature=signature)
        numbers = self._reshape(self._add("CAST", [codes], shape, "int32", shape_signature=signature))
        # Not a GATHER, which the GPU delegate would select and then fail to build, since its table is a constant.
        return self._add("EMBEDDING_LOOKUP", [numbers, constant(coded.book)], (numbers.size, coded.book.shape[1]))

    def _reshape(self, tensor: Tensor, *last: int) -> Tensor:
        shape = (tensor.size // int(np.prod(last)), *last)
        wanted = constant_of_numbers((-1, *last) if self._is_resizable else shape)
        return self._add("RESHAPE", [tensor, wanted], shape, tensor.dtype)

    def _add(self, op: str, inputs: list[Tensor], shape: Shape, dtype: str = "float32", **fields: Any) -> Tensor:
        """Adds a node in the lookup's place. Unless `fields` say otherwise, only its first axis can be resized."""
        fields = {"shape_signature": (-1, *shape[1:]) if self._is_resizable else shape} | fields
        output = Tensor(NEW, f"{self._lookup.layer}/unpack", dtype, shape, **fields)
        self._subgraph.add(new_node(op, inputs, [output], self._lookup.index))
        return output
