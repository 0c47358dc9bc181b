"""Writes a Resize in a form that onnx2tf converts rightly.

ONNX has dozens of ways to place and to round the new pixels. LiteRT has five, and onnx2tf takes many of the others for
one of those. So ONNX Runtime is asked what the node does along each axis, and the node's settings are not interpreted.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from .writing import Shape, Writer, attributes_of

_LITERT_FORMS: list[dict[str, Any]] = [
    {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
    {"mode": "nearest", "coordinate_transformation_mode": "half_pixel", "nearest_mode": "round_prefer_ceil"},
    {"mode": "linear", "coordinate_transformation_mode": "half_pixel"},
    {"mode": "linear", "coordinate_transformation_mode": "asymmetric"},
    {"mode": "linear", "coordinate_transformation_mode": "align_corners"},
]
_FIRST_OPSET_WITH_SIZES = 11
_MAX_LENGTH = 4096  # of an axis, whose weights are a table with the square of that many values
_MAX_WEIGHT_ERROR = 1e-4  # positions are computed in float32


def resize(writer: Writer, node: NodeProto, shapes: Mapping[str, Shape]) -> None:
    x, before, after = node.input[0], shapes[node.input[0]], shapes[node.output[0]]
    weights = _weights_by_axis(writer, node, before, after)
    if not weights:
        return
    # LiteRT resizes the axes that follow the batch and the channels.
    for form in _LITERT_FORMS if min(weights) >= 2 else ():
        own = ((_weights(form, _FIRST_OPSET_WITH_SIZES, before[axis], after[axis]), axis) for axis in weights)
        if all(np.allclose(table, weights[axis], rtol=0, atol=_MAX_WEIGHT_ERROR) for table, axis in own):
            if writer.opset >= _FIRST_OPSET_WITH_SIZES:  # an older Resize has one of these forms already
                unused = writer.constant([], "float32")
                writer.op("Resize", x, unused, unused, writer.constant(after), output=node.output[0], **form)
            return
    for axis, table in weights.items():
        if np.isin(table, (0, 1)).all():
            x = writer.op("Gather", x, writer.constant(table.argmax(axis=0)), axis=axis)
        else:
            swap = list(range(len(before)))
            swap[axis], swap[-1] = swap[-1], swap[axis]
            product = writer.op("MatMul", writer.op("Transpose", x, perm=swap), writer.constant(table, "float32"))
            x = writer.op("Transpose", product, perm=swap)
    writer.op("Identity", x, output=node.output[0])


def _weights_by_axis(writer: Writer, node: NodeProto, before: Shape, after: Shape) -> dict[int, Any]:
    """Returns the weights for each axis that changes, or none if such weights cannot describe the node."""
    attributes = attributes_of(node)
    axes = [axis % len(before) for axis in attributes.pop("axes", range(len(before)))]
    position = 2 if writer.opset >= _FIRST_OPSET_WITH_SIZES else 1
    scales = writer.values_of(node.input[position]) if node.input[position] else np.empty(0)
    if (
        scales is None
        or not writer.is_float(node.input[0])
        or attributes.get("coordinate_transformation_mode") == b"tf_crop_and_resize"
        or attributes.get("keep_aspect_ratio_policy", b"stretch") != b"stretch"
    ):
        return {}
    by_axis = dict(zip(axes, scales.tolist(), strict=False))
    changed = [axis for axis in axes if before[axis] != after[axis] or by_axis.get(axis, 1) != 1]
    if any(max(before[axis], after[axis]) > _MAX_LENGTH for axis in changed):
        return {}
    return {axis: _weights(attributes, writer.opset, before[axis], after[axis], by_axis.get(axis)) for axis in changed}


def _weights(attributes: dict[str, Any], opset: int, length: int, new_length: int, scale: float | None = None) -> Any:
    """Returns a table that has the share of each old pixel (the rows) in each new one (the columns)."""
    import onnxruntime

    constants: dict[str, Any] = {"roi": np.empty(0, np.float32)} if opset >= _FIRST_OPSET_WITH_SIZES else {}
    constants["scales"] = np.array([1, 1, 1, scale] if scale else [], np.float32)
    if not scale:
        constants["sizes"] = np.array([1, length, 1, new_length], np.int64)
    graph = helper.make_graph(
        [helper.make_node("Resize", ["x", *constants], ["y"], **attributes)],
        "one axis",
        *([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy"),
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    (table,) = session.run(None, {"x": np.eye(length, dtype=np.float32).reshape(1, length, 1, length)})
    return table[0, :, 0]
