"""Keeps the lookups in integer tables on the CPU, so that a GPU can run the rest of the file rightly.

EmbeddingLookup(ids, integers) -> Dequantize(Gather(integers, ids with two axes))
Gather(table, ids)             -> Gather(table, ids with two axes)

LiteRT 2's GPU accelerator takes a lookup in a table with one scale, and gives zeros. The GPU and Metal delegates take a
gather from a constant, and then fail to build it. But none of them takes a gather whose indices have two axes.
"""

from litepick.backends.dynamic import dynamic_nodes
from litepick.tflite.graph import Graph, Node, Subgraph, new_node
from litepick.tflite.tensor import Tensor, constant_of_numbers
from litepick.variants.quantize.composition import ids_of, weights_of


def keep_lookups_on_the_cpu(graph: Graph, subgraph: Subgraph) -> None:
    lookups = list(filter(_would_go_to_a_gpu, subgraph.nodes))
    # Where sizes depend on the data, the file's shapes may be wrong, and no GPU takes any node.
    if lookups and not dynamic_nodes(graph)[subgraph.index]:
        for lookup in lookups:
            _replace(subgraph, lookup)
        subgraph.drop_unused_tensors()


def _would_go_to_a_gpu(node: Node) -> bool:
    table, ids = weights_of(node), ids_of(node)
    if node.op == "EMBEDDING_LOOKUP":
        is_affected = table.dtype == "int8" and table.scale > 0 and node.output.dtype == "float32"
    else:
        is_affected = node.op == "GATHER" and node.options["axis"] == 0
    return is_affected and table.is_constant and not ids.is_constant and ids.rank == 1 and -1 not in ids.shape_signature


def _replace(subgraph: Subgraph, lookup: Node) -> None:
    table, output, index = weights_of(lookup), lookup.output, lookup.index

    def with_batch(tensor: Tensor, step: str, **changes: object) -> Tensor:
        shape = (1, *tensor.shape)
        return tensor.like(name=f"{output.name};{step}", shape=shape, shape_signature=shape, stored=None, **changes)

    def reshape(source: Tensor, result: Tensor) -> None:
        subgraph.add(new_node("RESHAPE", [source, constant_of_numbers(result.shape)], [result], index))

    subgraph.remove(lookup)
    flat_ids = ids_of(lookup)
    flattening = subgraph.producers.get(flat_ids)
    if flattening and flattening.op == "RESHAPE" and flattening.input().shape == (1, *flat_ids.shape):
        ids = flattening.input()
        if not subgraph.consumers[flat_ids] and flat_ids not in subgraph.outputs:
            subgraph.remove(flattening)
    else:
        reshape(flat_ids, ids := with_batch(flat_ids, "ids"))
    rows = with_batch(output, "rows")
    if lookup.op == "GATHER":
        subgraph.add(new_node("GATHER", [table, ids], [rows], index))
    else:
        integers = with_batch(output, "int8", dtype="int8", quantization=table.quantization)
        subgraph.add(new_node("GATHER", [table, ids], [integers], index))
        subgraph.add(new_node("DEQUANTIZE", [integers], [rows], index))
    readers = list(subgraph.consumers[output])
    if output in subgraph.outputs or any(reader.op != "RESHAPE" for reader in readers):
        reshape(rows, output)
        return
    for reader in readers:
        subgraph.set_inputs(reader, [rows, *reader.inputs[1:]])
