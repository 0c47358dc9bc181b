"""Describes a finished .tflite by what it holds, which may differ from what the settings asked for."""

from collections.abc import Iterable
from pathlib import Path

from litepick.core.download_size import download_size
from litepick.core.files import sha256
from litepick.records.artifact import Artifact, Precision
from litepick.records.source import EntryPoint, Quantization, TensorSpec
from litepick.tflite.compute import work_per_node
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.reader import read_graph
from litepick.tflite.tensor import Tensor
from litepick.tflite.versions import runtime_needed

_CONVERSIONS = frozenset({"QUANTIZE", "DEQUANTIZE"})
_INTEGER_WEIGHTS = frozenset({"int8", "uint8", "int4", "uint4", "int2"})


def describe(name: str, file: Path, entry_point: EntryPoint, later_signatures: Iterable[str] = ()) -> Artifact:
    """The weights of the later entry points count towards the precision too."""
    graph = read_graph(file)
    signature = graph.signatures[entry_point.signature]
    main = graph.subgraph(entry_point.signature)
    nodes, lengths = list(graph.all_nodes()), entry_point.lengths
    judged = [part for start in (main, *map(graph.subgraph, later_signatures)) for part in graph.reachable(start)]
    return Artifact(
        name=name,
        format="tflite",
        status="built",
        file=file.name,
        sha256=sha256(file),
        bytes=file.stat().st_size,
        precision=_precision([node for subgraph in judged for node in subgraph.nodes]),
        fp16_arithmetic=graph.asks_for_fp16,
        inputs=[_as_built(spec, signature.inputs[spec.name]) for spec in entry_point.inputs],
        outputs=[_as_built(spec, signature.outputs[spec.name]) for spec in entry_point.outputs],
        has_shorter_signatures=bool(lengths and lengths.are_among(graph.signatures)),
        min_runtime=runtime_needed(nodes),
        flex_ops=sorted({node.op for node in nodes if node.is_flex}),
        compute=sum(work_per_node(graph, main)),
        integer_compute_share=round(_integer_share(graph, main), 4),
    )


def with_download_size(artifact: Artifact, file: Path) -> Artifact:
    """Float weights take long to compress, and do so evenly throughout, so a large float file's figure is estimated."""
    return artifact.model_copy(update={"download_bytes": download_size(file, estimate=artifact.has_float_weights)})


def _as_built(spec: TensorSpec, tensor: Tensor) -> TensorSpec:
    if tensor.dtype == spec.dtype or not tensor.scale:
        return spec
    quantization = Quantization(scale=tensor.scale, zero_point=tensor.zero_point)
    return spec.model_copy(update={"dtype": tensor.dtype, "quantization": quantization})


def _precision(nodes: list[Node]) -> Precision:
    """Returns the precision of the narrowest integer activations or, if there are none, of the narrowest weights."""
    activations = {tensor.dtype for node in nodes for tensor in _integer_activations(node)}
    if activations:
        return "int8" if activations & {"int8", "uint8"} else "int16"
    constants = [tensor for node in nodes for tensor in node.inputs if tensor.is_constant]
    if any(_are_integer_weights(tensor) for tensor in constants):
        return "dynamic"
    return "fp16" if any(tensor.dtype == "float16" for tensor in constants) else "fp32"


def _integer_activations(node: Node) -> list[Tensor]:
    if node.op in _CONVERSIONS:
        return []
    quantized = [tensor for tensor in node.inputs if tensor.quantization and not tensor.is_constant]
    return [tensor for tensor in quantized if tensor.dtype in ("int8", "uint8", "int16")]


def _are_integer_weights(tensor: Tensor) -> bool:
    # Blockwise weights keep their scales in another tensor. But only weights are ever stored in fewer than 8 bits.
    return tensor.dtype in _INTEGER_WEIGHTS and (tensor.quantization is not None or "8" not in tensor.dtype)


def _integer_share(graph: Graph, subgraph: Subgraph) -> float:
    """Returns the share of the work that is done in integers, leaving conversions out.

    Dynamic-range nodes count as integer, since they multiply integers.
    """
    works = zip(subgraph.nodes, work_per_node(graph, subgraph), strict=True)
    counted = {node: work for node, work in works if node.op not in _CONVERSIONS}
    return sum(work * _integer_part(graph, node) for node, work in counted.items()) / max(sum(counted.values()), 1)


def _integer_part(graph: Graph, node: Node) -> float:
    if node.calls:
        return max(_integer_share(graph, graph.subgraphs[index]) for index in node.calls)
    has_integer_weights = any(tensor.is_constant and _are_integer_weights(tensor) for tensor in node.inputs)
    return float(has_integer_weights or bool(_integer_activations(node)))
