"""Replaces a model's int8 inputs and outputs with uint8 ones, since TensorFlowLiteSwift has no int8 type."""

from pathlib import Path

from litepick.core.layout import ArtifactFolder
from litepick.records.artifact import Artifact
from litepick.records.prepared import PreparedSource
from litepick.tflite.graph import Graph, Subgraph, new_node
from litepick.tflite.reader import read_graph
from litepick.tflite.tensor import Quantization, Tensor
from litepick.tflite.writer import save_graph
from litepick.variants.parents import Parent, Skipped, record
from litepick.variants.quantize.describe import describe, with_download_size


def uint8_variant(name: str, parent: Parent, prepared: PreparedSource, folder: Path) -> Artifact:
    """Builds a copy of an int8 file whose inputs and outputs are uint8.

    Each uint8 value is the int8 one plus 128, with the same scale, so the answers are exactly the same.
    """

    def make() -> Artifact:
        entry_point, graph = prepared.source.main_entry_point, read_graph(parent.model)
        _convert_interface(graph, graph.subgraph(entry_point.signature))
        file = folder / f"{prepared.source.name}_{name}.tflite"
        folder.mkdir(parents=True, exist_ok=True)
        save_graph(graph, file)
        return with_download_size(describe(name, file, entry_point), file)

    return record(name, "tflite", parent, ArtifactFolder(folder), make)


def _convert_interface(graph: Graph, subgraph: Subgraph) -> None:
    nodes, replacements = list(subgraph.nodes), {}
    for signed in dict.fromkeys([*subgraph.inputs, *subgraph.outputs]):
        if signed.dtype != "int8":
            continue
        unsigned = replacements[signed] = _as_uint8(signed)
        signed.name += "_int8"
        if signed in subgraph.inputs:
            nodes.insert(0, new_node("QUANTIZE", [unsigned], [signed]))
        else:
            nodes.append(new_node("QUANTIZE", [signed], [unsigned]))
    graph.replace_interface(subgraph, replacements)
    subgraph.set_nodes(nodes)


def _as_uint8(tensor: Tensor) -> Tensor:
    if tensor.quantization is None or tensor.quantization.per_channel:
        raise Skipped(f"The int8 tensor {tensor.name!r} has no single scale, so it has no uint8 form.")
    return tensor.like(dtype="uint8", data=None, quantization=Quantization((tensor.scale,), (tensor.zero_point + 128,)))
