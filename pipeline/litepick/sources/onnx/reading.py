"""Reads an ONNX file with its external weights into memory. The user's files are only ever read."""

import math
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, TensorProto

from litepick.core.errors import ModelError
from litepick.core.wording import file_size
from litepick.sources.onnx.files import damaged, require_weight_files, weight_file
from litepick.sources.onnx.parts import constants_in, nodes_in

# A protocol buffer holds at most 2 GiB, and the copy that the converter gets is a single one.
_MAX_MODEL_BYTES = 2 * 10**9
_BYTES_PER_WEIGHT = 4


def read_model(path: Path, label: str) -> ModelProto:
    """Returns the model with its functions inlined, and without the inputs that are only other names for weights."""
    require_weight_files(path)
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
    except (DecodeError, RuntimeError, onnx.checker.ValidationError) as error:
        raise damaged(label) from error
    graph = model.graph
    # The list of operator sets comes after the graph, so a file that was cut off right there lacks only that.
    if not (graph.output and model.opset_import and _has_valid_names_and_types(graph)):
        raise damaged(label)
    constants = list(constants_in(graph))
    size = sum(math.prod(tensor.dims) for tensor in constants) * _BYTES_PER_WEIGHT
    if size > _MAX_MODEL_BYTES:
        raise ModelError(
            f"{label} has {file_size(size)} of weights in float32, and the limit for an ONNX model is "
            f"{file_size(_MAX_MODEL_BYTES)}. Split the model."
        )
    for tensor in constants:
        if tensor.data_location == TensorProto.EXTERNAL:
            _load_external(tensor, path, label)
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    graph.ClearField("input")
    graph.input.extend(inputs)
    # Version 3 requires that weights are listed as inputs, and version 4 is the first that does not.
    model.ir_version = max(model.ir_version, 4)
    return model


def _has_valid_names_and_types(graph: GraphProto) -> bool:
    """A name that is not valid UTF-8 is parsed as bytes, and a type that does not exist as a plain number."""
    values = (*graph.input, *graph.output)
    names = [name for node in nodes_in(graph) for name in (node.name, node.op_type, node.domain, *node.output)]
    types = {value.type.tensor_type.elem_type for value in values if value.type.HasField("tensor_type")}
    return (
        all(isinstance(name, str) for name in (*names, *(value.name for value in values)))
        and all(value.type.WhichOneof("value") for value in values)
        and types <= set(onnx.helper.get_all_tensor_dtypes())
    )


def _load_external(tensor: TensorProto, model: Path, label: str) -> None:
    """Reads a tensor's values into the model.

    onnx's own loader refuses symbolic and hard links, which the Hugging Face cache and DVC both make.
    """
    entries = {entry.key: entry.value for entry in tensor.external_data}
    file = weight_file(model, entries.get("location", ""))
    size = file.stat().st_size
    try:
        offset = int(entries.get("offset", 0))
        length = int(entries.get("length", size - offset))
    except ValueError as error:
        raise damaged(label) from error
    if not 0 <= offset <= offset + length <= size:
        raise ModelError(f"{file} is too short for the weights of {label}. Copy, download or export both again.")
    with file.open("rb") as weights:
        weights.seek(offset)
        tensor.raw_data = weights.read(length)
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
