"""Makes an embedding lookup read the int8 weights of the layer that it shares its table with.

With one scale:        Lookup(table, ids) -> Dequantize(Gather(integers, ids))
With a scale per row:  Lookup(table, ids) -> Mul(Cast(Gather(integers, ids)), Gather(scales, ids))

An EMBEDDING_LOOKUP applies one scale by itself, so it stays as it is in the first case. With a scale per row, it gives
wrong answers on TensorFlow Lite 2.17.
"""

from collections.abc import Collection, Mapping

import numpy as np

from litepick.tflite.graph import Graph, Node, Subgraph, new_node
from litepick.tflite.tensor import Tensor, constant
from litepick.variants.quantize.composition import ids_of, weights_of
from litepick.variants.quantize.plan import Place


def without_tables(graph: Graph, lookups: Collection[Place]) -> Graph:
    """Returns a copy in which these lookups read tables with no values, so that the library keeps no float copy."""
    detached = graph.copy()
    for subgraph in detached.subgraphs:
        nodes = [subgraph.nodes[index] for number, index in lookups if number == subgraph.index]
        for table in dict.fromkeys(map(weights_of, nodes)):
            other_readers = [node for node in subgraph.consumers[table] if node not in nodes]
            if not other_readers:
                table.data = None
                continue
            empty = table.like(name=f"{table.name}_table", data=None)
            for node in nodes:
                subgraph.set_inputs(node, [empty if tensor is table else tensor for tensor in node.inputs])
    return detached


def connect_tables(quantized: Graph, original: Graph, owners: Mapping[Place, Place]) -> None:
    """Gives each lookup its owner's integer weights. The places are those of the nodes in `original`."""

    def quantized_node(place: Place) -> Node:
        subgraph = quantized.subgraphs[place[0]]
        output = original.subgraphs[place[0]].nodes[place[1]].output
        return subgraph.producers[subgraph.tensors[output.index]]

    for place, owner in owners.items():
        connect_table(quantized.subgraphs[place[0]], quantized_node(place), weights_of(quantized_node(owner)))


def connect_table(subgraph: Subgraph, lookup: Node, weights: Tensor) -> None:
    """Puts these int8 weights in the lookup's table, which no other node may read."""
    assert weights.quantization is not None
    table = weights_of(lookup)
    table.set_values(weights.values().reshape(table.shape))
    if weights.quantization.per_channel:
        _scale_each_row(subgraph, lookup, weights.quantization.scales)
        return
    table.quantization = weights.quantization
    if lookup.op == "GATHER":
        _dequantize_rows(subgraph, lookup)


def _dequantize_rows(subgraph: Subgraph, gather: Node) -> None:
    output = gather.output
    rows = output.like(name=f"{output.name};int8", dtype="int8", quantization=gather.input().quantization)
    readers = list(subgraph.consumers[output])
    subgraph.remove(gather)
    subgraph.add(new_node("GATHER", gather.inputs, [rows], gather.index, **gather.options))
    # A QUANTIZE can take int8 as well, so the rows need not pass through float on their way to integer ops.
    if output not in subgraph.outputs and all((node.op, node.output.dtype) == ("QUANTIZE", "int8") for node in readers):
        for reader in readers:
            subgraph.set_inputs(reader, [rows])
    else:
        subgraph.add(new_node("DEQUANTIZE", [rows], [output], gather.index))


def _scale_each_row(subgraph: Subgraph, lookup: Node, scales: tuple[float, ...]) -> None:
    table, ids, output = weights_of(lookup), ids_of(lookup), lookup.output
    ones = (1,) * (table.rank - 1)  # these axes broadcast a row's scale over its values
    all_scales = constant(np.array(scales, np.float32).reshape(-1, *ones), f"{table.name};scales")
    integer_rows = output.like(name=f"{output.name};int8", dtype="int8")
    float_rows = output.like(name=f"{output.name};unscaled")
    row_scales = output.like(
        name=f"{output.name};scales", shape=ids.shape + ones, shape_signature=ids.shape_signature + ones
    )
    subgraph.remove(lookup)
    subgraph.add(new_node("GATHER", [table, ids], [integer_rows], lookup.index))
    subgraph.add(new_node("CAST", [integer_rows], [float_rows], lookup.index))
    subgraph.add(new_node("GATHER", [all_scales, ids], [row_scales], lookup.index))
    subgraph.add(new_node("MUL", [float_rows, row_scales], [output], lookup.index))
