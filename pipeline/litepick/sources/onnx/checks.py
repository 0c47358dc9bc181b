"""Refuses an ONNX model that no conversion could make usable, before any time is spent on one."""

from collections.abc import Sequence

from onnx import GraphProto, NodeProto, TensorProto

from litepick.core.errors import ModelError
from litepick.core.wording import listed
from litepick.sources.onnx.parts import layer_name, nodes_in

STANDARD_DOMAINS = ("", "ai.onnx")
# onnx2tf knows some of the ops that ONNX Runtime's own tools write, and names any that it does not.
_CONVERTIBLE_DOMAINS = (*STANDARD_DOMAINS, "com.microsoft")
_PARTS_OF_QUANTIZED_OP_NAMES = ("quantize", "qlinear", "integer", "qgemm", "qattention", "nbits", "bnb4")


def check_graph(graph: GraphProto, label: str) -> None:
    for side, values in (("input", graph.input), ("output", graph.output)):
        for value in values:
            kind = value.type.WhichOneof("value")
            if kind != "tensor_type":
                container = kind.removesuffix("_type").replace("_", " ")
                advice = " For a model from skl2onnx, set the option zipmap to False." * (container == "sequence")
                raise ModelError(
                    f"The {side} {value.name!r} of {label} is of the type {container}, and a shipped model takes and "
                    f"returns only plain tensors. Export it with a tensor for each value.{advice}"
                )
    if texts := [repr(value.name) for value in graph.output if value.type.tensor_type.elem_type == TensorProto.STRING]:
        raise ModelError(f"{label} returns text in {listed(texts)}, which cannot be judged. Return numbers instead.")
    nodes = list(nodes_in(graph))
    if quantized := [node for node in nodes if _is_quantized(node)]:
        raise ModelError(
            f"{label} is quantized already: it has {_ops_and_layers(quantized)}. The converter would not keep its "
            "integer arithmetic. Give the float model that it was made from, and litepick quantizes that."
        )
    if foreign := [node for node in nodes if node.domain not in _CONVERTIBLE_DOMAINS]:
        raise ModelError(
            f"{label} has ops that do not convert to LiteRT: {_ops_and_layers(foreign)}. "
            "Export that part with ONNX's standard tensor ops, or move it into the app."
        )


def _is_quantized(node: NodeProto) -> bool:
    return any(part in node.op_type.lower() for part in _PARTS_OF_QUANTIZED_OP_NAMES)


def _ops_and_layers(nodes: Sequence[NodeProto]) -> str:
    ops = dict.fromkeys(f"{node.domain}.{node.op_type}".lstrip(".") for node in nodes)
    return f"{listed(ops)}, in {listed(repr(layer_name(node)) for node in nodes)}"
