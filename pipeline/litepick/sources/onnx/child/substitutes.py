"""Replaces the ONNX nodes that onnx2tf refuses or converts wrongly with nodes that compute the same."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from onnx import ModelProto, NodeProto, helper

from .recurrent import unroll
from .resizing import resize
from .writing import Shape, Writer, attributes_of, fixed_shapes, replace_nodes

Shapes = Mapping[str, Shape]

_FIRST_OPSET_WITH_SOFTMAX_ALONG_ONE_AXIS = 13
_GELU_CUBIC_TERM = 0.044715


def substitute(model: ModelProto) -> bool:
    """Changes the model in place, and returns whether there was anything to replace. It must record its shapes."""
    shapes = fixed_shapes(model.graph)

    def write(writer: Writer, node: NodeProto) -> None:
        if node.op_type in _SUBSTITUTES and all(name in shapes for name in (*node.input, node.output[0]) if name):
            _SUBSTITUTES[node.op_type](writer, node, shapes)

    return replace_nodes(model, write)


def reshape_outputs(model: ModelProto, shapes: Shapes) -> None:
    """Ends each output of a fixed shape with a reshape to a vector or, if it is a vector or a scalar, to one row.

    onnx2tf would otherwise leave out a transpose at the end of the model and return the channels last. It would also
    lose one of two outputs that are equal.
    """
    graph = model.graph
    layers = {name: node.name or node.op_type for node in graph.node for name in node.output}
    for position, value in enumerate(graph.output):
        if value.name not in layers or value.name not in shapes:
            continue
        writer, shape = Writer(model, value.name), shapes[value.name]
        inner_name = f"{layers[value.name]}_result_{position}"
        for names in (names for node in graph.node for names in (node.input, node.output) if value.name in names):
            names[:] = [inner_name if name == value.name else name for name in names]
        new_shape = [math.prod(shape)] if len(shape) > 1 else [1, math.prod(shape)]
        writer.reshape(inner_name, new_shape, value.name)
        graph.node.extend(writer.nodes)
        value.CopyFrom(helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, new_shape))


def _convolution(writer: Writer, node: NodeProto, shapes: Shapes) -> None:
    """conv1d(x) -> conv2d(x as an image of height 1), since onnx2tf takes no groups in one dimension"""
    attributes = attributes_of(node)
    if len(shapes[node.input[0]]) != 3 or attributes.get("group", 1) == 1:
        return
    for name in {"kernel_shape", "strides", "dilations"} & attributes.keys():
        attributes[name] = [1, *attributes[name]]
    if pads := attributes.get("pads"):
        attributes["pads"] = [0, pads[0], 0, pads[1]]
    images = [writer.reshape(name, (*shapes[name][:2], 1, shapes[name][2])) for name in node.input[:2]]
    writer.reshape(writer.op("Conv", *images, *node.input[2:], **attributes), (0, 0, -1), node.output[0])


def _average_pool(writer: Writer, node: NodeProto, shapes: Shapes) -> None:
    """pool(x, count_include_pad) -> pool(x) * (the share of each window that is not padding)

    onnx2tf would take the part of the last window that `ceil_mode` lets hang over the edge for padding, and count it.
    """
    attributes, lengths = attributes_of(node), shapes[node.input[0]][2:]
    if not (attributes.get("ceil_mode") and attributes.pop("count_include_pad", 0)):
        return
    if attributes.get("auto_pad", b"").startswith(b"SAME"):
        return
    pads, strides = attributes.get("pads", ()), attributes.get("strides", [1] * len(lengths))
    if not any(pads):
        writer.op("AveragePool", *node.input, output=node.output[0], **attributes)
    elif max(strides) > 1 and max(attributes.get("dilations", [1])) == 1:
        shares = np.ones((1, 1))
        for axis, (length, count) in enumerate(zip(lengths, shapes[node.output[0]][2:], strict=True)):
            starts = np.arange(count) * strides[axis] - pads[axis]
            ends = np.minimum(starts + attributes["kernel_shape"][axis], length + pads[len(lengths) + axis])
            shares = np.multiply.outer(shares, (np.minimum(ends, length) - np.maximum(starts, 0)) / (ends - starts))
        pooled = writer.op("AveragePool", *node.input, **attributes)
        writer.op("Mul", pooled, writer.constant(shares, "float32"), output=node.output[0])


def _softmax(writer: Writer, node: NodeProto, shapes: Shapes) -> None:
    """Spells out a softmax over several axes, and a log softmax.

    In older opsets these ops work on all the axes from `axis` on, and onnx2tf takes only the first. It also writes a
    log softmax as log(softmax(x)), which is -inf for a score far below the best one.
    """
    x, shape = node.input[0], shapes[node.input[0]]
    is_old = writer.opset < _FIRST_OPSET_WITH_SOFTMAX_ALONG_ONE_AXIS
    axis = attributes_of(node).get("axis", 1 if is_old else -1) % len(shape)
    axes = list(range(axis, len(shape))) if is_old else [axis]
    if node.op_type == "LogSoftmax":
        shifted = writer.op("Sub", x, writer.reduce("ReduceMax", x, axes))
        total = writer.reduce("ReduceSum", writer.op("Exp", shifted), axes)
        writer.op("Sub", shifted, writer.op("Log", total), output=node.output[0])
    elif len(axes) > 1:
        rows = writer.reshape(x, (math.prod(shape[:axis]), -1))
        writer.reshape(writer.op(node.op_type, rows, axis=1), shape, node.output[0])


def _softplus(writer: Writer, node: NodeProto, shapes: Shapes) -> None:
    """softplus(x) -> relu(x) + log(1 + exp(-abs(x))), since onnx2tf's log(1 + exp(x)) overflows for a large x"""
    op, (x,) = writer.op, node.input
    correction = op("Log", op("Add", op("Exp", op("Neg", op("Abs", x))), writer.number(1)))
    op("Add", op("Relu", x), correction, output=node.output[0])


def _log_sum_exp(writer: Writer, node: NodeProto, shapes: Shapes) -> None:
    """log(sum(exp(x))) -> m + log(sum(exp(x - m))), where m = max(x), since the first form overflows for a large x"""
    x, attributes = node.input[0], attributes_of(node)
    attributes["keepdims"] = 1
    largest = writer.op("ReduceMax", *node.input, **attributes)
    shifted = writer.op(node.op_type, writer.op("Sub", x, largest), *node.input[1:], **attributes)
    writer.reshape(writer.op("Add", shifted, largest), shapes[node.output[0]], node.output[0])


def _elu(writer: Writer, node: NodeProto, shapes: Shapes) -> None:
    """elu(x, alpha) -> alpha * (elu(x) - relu(x)) + relu(x), since onnx2tf ignores alpha"""
    op, alpha = writer.op, attributes_of(node).get("alpha", 1)
    if alpha != 1:
        above_zero = op("Relu", *node.input)
        below_zero = op("Sub", op("Elu", *node.input), above_zero)
        op("Add", op("Mul", below_zero, writer.number(alpha)), above_zero, output=node.output[0])


def _gelu(writer: Writer, node: NodeProto, shapes: Shapes) -> None:
    """Spells out the approximation with tanh, for which onnx2tf would compute the exact GELU.

    It is written as x * sigmoid(2 * u), which equals the usual x * (1 + tanh(u)) / 2.
    """
    op, (x,), scale = writer.op, node.input, 2 * math.sqrt(2 / math.pi)
    if attributes_of(node).get("approximate") == b"tanh":
        factor = op("Add", op("Mul", op("Mul", x, x), writer.number(scale * _GELU_CUBIC_TERM)), writer.number(scale))
        op("Mul", x, op("Sigmoid", op("Mul", x, factor)), output=node.output[0])


def _where(writer: Writer, node: NodeProto, shapes: Shapes) -> None:
    """Gives both branches the shape of the condition, as in where(x > 0, log(x), 0).

    For branches of another shape, onnx2tf multiplies by 0 and 1, so a NaN in the branch that is not chosen spreads.
    An attention mask is smaller than its scores, and keeps that form, which suits a GPU better.
    """
    condition, *branches = node.input
    shape = shapes[condition]
    if shape == shapes[node.output[0]] and len({shapes[name] for name in branches}) > 1:
        expanded = (writer.op("Expand", name, writer.constant(shape)) for name in branches)
        writer.op("Where", condition, *expanded, output=node.output[0])


# Each is called only if the node's inputs and first output have fixed shapes.
# It writes nothing if the node needs no substitute.
_SUBSTITUTES: dict[str, Callable[[Writer, NodeProto, Shapes], None]] = {
    "AveragePool": _average_pool,
    "Conv": _convolution,
    "Elu": _elu,
    "Gelu": _gelu,
    "ReduceLogSumExp": _log_sum_exp,
    "Resize": resize,
    "Softplus": _softplus,
    "Where": _where,
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), _softmax),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), unroll),
}
