"""Float nets of one op each, in the shapes and with the options that lead to different code in a kernel.

`form_cases.py` quantizes them. Each function here yields new nets, which the caller may change.
"""

import itertools
import math

import numpy as np
from ai_edge_litert import schema_py_generated as fb
from flatbuffers import flexbuffers

from tests.support.nets import Layers

SHAPES = [(1, 37), (2, 3, 20), (1, 5, 4, 19), (2, 2, 3, 2, 6), (2, 2, 1, 3, 2, 6)]
IMAGE = (1, 6, 8, 12)
_UNARY = """ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOG LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND
    RSQRT SIN SQRT SQUARE TANH ZEROS_LIKE"""
_ARITHMETIC = "ADD SUB MUL DIV"
COMPARISONS = "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL"
_MAX_RANK_OF_PAD = 5
_INT32, _INT64 = 2, 4  # the schema's numbers for these types


def _net(shape, layer, /, *args, **options):
    """Returns a net whose outputs are `layer(net, x, ...)`, for an input `x` of this shape."""
    net = Layers()
    results = layer(net, net.input("x", shape), *args, **options)
    for number, result in enumerate(results if isinstance(results, list) else [results]):
        net.output(f"y{number}", result)
    return net


def _op(net, x, op, *constants, shape=None, dtype=None, **options):
    """The constants are integers, such as axes."""
    return net.op(op, [x, *map(net.ints, constants)], shape, dtype, **options)


def _reduce(net, x, op, *args):
    return net.reduce(op, x, *args)


def _pool(net, x, op, *args, **options):
    return net.pool(op, x, *args, **options)


def without_weights():
    for shape in SHAPES:
        yield from _elementwise(shape)
        yield from _reductions(shape)
        yield from _moves(shape)
    yield from _image_ops()


def _elementwise(shape):
    for op in _UNARY.split():
        yield _net(shape, _op, op)
    yield _net(shape, _op, "SOFTMAX", beta=1.0)
    yield _net(shape, _op, "LEAKY_RELU", alpha=0.2)
    yield _net(shape, _op, "L2_NORMALIZATION", fused_activation_function="NONE")
    for approximate in (False, True):
        yield _net(shape, _op, "GELU", approximate=approximate)
    yield _net(shape, lambda net, x: net.binary("PRELU", x, _positive(net, shape[-1:])))
    yield _net(shape, lambda net, x: net.op("ADD_N", [x, net.input("other", shape)]))
    for op in f"{_ARITHMETIC} MAXIMUM MINIMUM SQUARED_DIFFERENCE {COMPARISONS}".split():
        for other in ("same shape", "broadcast", "scalar"):
            yield _net(shape, _binary, op, other)
    for op, other_shape in (("SELECT", shape), ("SELECT_V2", shape), ("SELECT_V2", ())):
        yield _net(shape, _select, op, other_shape)


def _positive(net, shape):
    return net.constant(np.asarray(net.random.uniform(0.3, 1.5, shape), "float32"))


def _binary(net, x, op, other):
    shape = {"same shape": x.shape, "broadcast": (*[1] * (len(x.shape) - 1), x.shape[-1]), "scalar": ()}[other]
    y = net.input("other", shape) if shape else _positive(net, shape)
    if op in _ARITHMETIC.split():
        return net.binary(op, x, y, fused_activation_function="RELU" if other == "same shape" else "NONE")
    return net.binary(op, x, y, dtype="bool" if op in COMPARISONS.split() else None)


def _select(net, x, op, other_shape):
    return net.op(op, [net.input("condition", x.shape, "bool"), x, _positive(net, other_shape)], x.shape, "float32")


def _reductions(shape):
    last = len(shape) - 1
    for op in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"):
        yield _net(shape, _reduce, op, [last])
        if len(shape) > 2:
            for keep_dims in (False, True):
                yield _net(shape, _reduce, op, [1, 2], keep_dims)
    yield _net((*shape[:-2], 8, 2), _reduce, "REDUCE_PROD", [last])
    yield _net(shape, _op, "CUMSUM", last, exclusive=False)
    for op, (dtype, number) in itertools.product(("ARG_MAX", "ARG_MIN"), (("int32", _INT32), ("int64", _INT64))):
        yield _net(shape, _op, op, last, shape=shape[:-1], dtype=dtype, output_type=number)
    yield _net(shape, _top_k)


def _top_k(net, x):
    results = [net.tensor([*x.shape[:-1], 3], dtype) for dtype in ("float32", "int32")]
    net.node("TOPK_V2", [x, net.ints(3)], results)
    return results


def _moves(shape):
    rank, last = len(shape), len(shape) - 1
    even = (*shape[:-1], 6)
    yield _net(shape, Layers.reshape, [math.prod(shape[:-1]), shape[-1]])
    yield _net(shape[1:], _op, "EXPAND_DIMS", 0, shape=(1, *shape[1:]))
    yield _net((1, *shape[1:]), _op, "SQUEEZE", shape=shape[1:], squeeze_dims=[0])
    yield _net(shape, _op, "SHAPE", shape=[rank], dtype="int32", out_type=_INT32)
    yield _net(shape, _op, "SHAPE", shape=[rank], dtype="int64", out_type=_INT64)
    yield _net(shape, _op, "RANK", shape=[], dtype="int32")
    yield _net(shape, Layers.transpose, [*range(1, rank), 0])
    yield _net(shape, Layers.transpose, list(range(rank))[::-1])
    yield _net(shape, _op, "SLICE", [0] * last + [1], [*shape[:-1], 4], shape=(*shape[:-1], 4))
    for keys in ([slice(1, 5)], [slice(None, None, 2)], [2]):
        yield _net(shape, Layers.index, *[slice(None)] * last, *keys)
    yield _net(even, Layers.split, last, [2, 2, 2])
    yield _net(even, Layers.split, last, [1, 5])
    yield _net(even, Layers.unpack, last)
    yield _net(shape[1:], lambda net, x: net.pack([x, net.input("other", x.shape)], 0))
    for axis in (0, last):
        yield _net(shape, lambda net, x, axis: net.concat([x, net.input("other", x.shape)], axis), axis)
    sides = [*[[0, 0]] * last, [1, 2]]
    if rank <= _MAX_RANK_OF_PAD:
        yield _net(shape, Layers.pad, sides)
        yield _net(shape, Layers.pad, sides, 0.5)
    for mode in ("REFLECT", "SYMMETRIC"):
        yield _net(shape, Layers.pad, sides, mode=mode)
    yield _net(shape, _op, "TILE", [2] + [1] * last, shape=(2 * shape[0], *shape[1:]))
    yield _net((1, *shape[1:]), _op, "BROADCAST_TO", [3, *shape[1:]], shape=(3, *shape[1:]))
    yield _net(shape, _op, "REVERSE_V2", [last])
    yield _net(shape, _op, "REVERSE_SEQUENCE", [2] * shape[0], seq_dim=last, batch_dim=0)
    yield _net((), lambda net, x: net.op("FILL", [net.ints(shape), x], shape, "float32"))
    yield _net(shape, Layers.gather, [3, 0], last)
    for dtype in ("int32", "int64"):
        yield _net((4, *shape[1:]), lambda net, x, dtype: net.gather_rows(x, net.input("ids", [3], dtype)), dtype)
    yield _net((4, *shape[1:]), _op, "GATHER_ND", [[3], [1]], shape=(2, *shape[1:]))
    yield _net((2, *shape[1:]), _scatter)
    yield _net(shape, _update_slice)
    yield _net(shape, _through_a_variable)


def _scatter(net, x):
    shape = (4, *x.shape[1:])
    return net.op("SCATTER_ND", [net.ints([[3], [1]]), x, net.ints(shape)], shape, "float32")


def _update_slice(net, x):
    start = net.ints([0] * (len(x.shape) - 1) + [1])
    return net.op("DYNAMIC_UPDATE_SLICE", [x, net.input("other", (*x.shape[:-1], 2)), start])


def _through_a_variable(net, x):
    handle = net.op("VAR_HANDLE", [], [], "resource", shared_name="state", container="")
    net.node("ASSIGN_VARIABLE", [handle, x], [])
    return net.op("READ_VARIABLE", [handle], x.shape, "float32")


def _image_ops():
    batch, height, width, depth = IMAGE
    for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        yield _net(IMAGE, _pool, op, 2, 2)
        yield _net(IMAGE, _pool, op, 3, 1, "SAME", fused_activation_function="RELU")
        yield _net((1, 7, 7, 16), _pool, op, 7, 1)
    for op, size in itertools.product(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), ([12, 16], [9, 5])):
        for options in ({"align_corners": False}, {"align_corners": True}, {"half_pixel_centers": True}):
            yield _net(IMAGE, _op, op, size, shape=(batch, *size, depth), **options)
    yield _net(IMAGE, _op, "SPACE_TO_DEPTH", shape=(batch, height // 2, width // 2, depth * 4), block_size=2)
    yield _net(IMAGE, _op, "DEPTH_TO_SPACE", shape=(batch, height * 2, width * 2, depth // 4), block_size=2)
    yield _net(IMAGE, _op, "SPACE_TO_BATCH_ND", [2, 2], [[1, 1], [0, 2]], shape=(4, 4, 5, depth))
    yield _net((4, 3, 4, depth), _op, "BATCH_TO_SPACE_ND", [2, 2], [[0, 1], [0, 0]], shape=(1, 5, 8, depth))
    yield _net((1, 8, depth), _op, "SPACE_TO_BATCH_ND", [2], [[2, 0]], shape=(2, 5, depth))
    yield _net((2, 5, depth), _op, "BATCH_TO_SPACE_ND", [2], [[0, 1]], shape=(1, 9, depth))
    yield _net((1, 12, 4), _detections)


def _detections(net, boxes):
    anchors = net.constant(np.float32([[0.1 * number, 0.5, 0.2, 0.2] for number in range(12)]))
    results = [net.tensor(shape) for shape in ([1, 3, 4], [1, 3], [1, 3], [1])]
    net.node("TFLite_Detection_PostProcess", [boxes, net.input("scores", [1, 12, 3]), anchors], results)
    limits = {"max_detections": 3, "max_classes_per_detection": 1, "num_classes": 2}
    thresholds = {"nms_score_threshold": 0.0, "nms_iou_threshold": 0.6}
    scales = {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    net.nodes[-1][0].customOptions = list(flexbuffers.Dumps(limits | thresholds | scales))
    return results


def dense_layers():
    shapes = [((1, 128), 16), ((5, 64), 7), ((3, 33), 10), ((1, 3, 64), 1), ((2, 3, 64), 8), ((1, 2, 3, 64), 34)]
    shapes += [((2, 1, 2, 2, 64), 6), ((2, 1, 2, 1, 2, 64), 6)]
    for asymmetric in (False, True):
        for shape, units in shapes:
            yield _net(shape, Layers.linear, units, asymmetric_quantize_inputs=asymmetric)
        for options in ({"keep": False}, {"bias": False}, {"fused_activation_function": "RELU"}):
            yield _net((2, 3, 64), Layers.linear, 8, asymmetric_quantize_inputs=asymmetric, **options)


def convolutions():
    yield _net(IMAGE, Layers.convolve, 16, fused_activation_function="RELU6")
    yield _net((1, 9, 9, 3), Layers.convolve, 7, stride=2, padding="VALID")
    yield _net(IMAGE, Layers.convolve, 10, (1, 1))
    yield _net(IMAGE, Layers.convolve, 10, (1, 1), stride=2)
    yield _net((2, 1, 9, 8), Layers.convolve, 1, (1, 3))
    yield _net(IMAGE, Layers.convolve, 8, dilation_w_factor=2, dilation_h_factor=2)
    yield _net(IMAGE, Layers.convolve, 8, groups=2)
    yield _net(IMAGE, Layers.convolve, 12, (1, 1), groups=3)
    yield _net((1, 6, 8, 16), Layers.convolve, 16, groups=None, fused_activation_function="RELU6")
    yield _net((1, 9, 9, 7), Layers.convolve, 7, (5, 5), stride=2, groups=None)
    yield _net((2, 5, 5, 3), Layers.convolve, 6, groups=None, dilation_w_factor=2, dilation_h_factor=2)
    yield _net((1, 5, 5, 1), Layers.convolve, 1, groups=None)
    for channels, size, has_bias in ((8, 3, True), (5, 2, False), (1, 4, True)):
        yield _net((1, 4, 5, 6), _transposed_convolution, channels, size, has_bias)


def _transposed_convolution(net, x, channels, size, has_bias):
    shape = [1, 2 * x.shape[1], 2 * x.shape[2], channels]
    inputs = [net.ints(shape), net.kernel([channels, size, size, x.shape[3]], size * x.shape[3]), x]
    bias = [net.kernel([channels], 10)] if has_bias else []
    return net.op("TRANSPOSE_CONV", [*inputs, *bias], shape, "float32", padding="SAME", stride_w=2, stride_h=2)


def matrix_products():
    shapes = [((5, 32), (32, 8)), ((2, 5, 32), (32, 7)), ((2, 3, 5, 16), (2, 3, 16, 6)), ((2, 5, 16), (16, 1))]
    shapes += [((2, 5, 16), (1, 16, 6)), ((2, 3, 5, 16), (16, 6)), ((1, 3, 5, 16), (1, 3, 16, 6))]
    shapes += [((2, 1, 5, 16), (16, 6)), ((5, 16), (2, 3, 16, 6)), ((1, 3, 5, 16), (2, 1, 16, 6))]
    shapes += [((1, 1, 2, 5, 16), (16, 6)), ((2, 1, 2, 5, 16), (2, 1, 2, 16, 6))]
    for (left, right), adj_y, asymmetric in itertools.product(shapes, (False, True), (False, True)):
        yield _net(left, _product, right, adj_y, asymmetric)


def _product(net, x, shape, adj_y, asymmetric):
    weights = net.kernel([*shape[:-2], shape[-1], shape[-2]] if adj_y else shape, shape[-2])
    result = net.matmul(x, weights, adj_y=adj_y)
    net.nodes[-1][0].builtinOptions.asymmetricQuantizeInputs = asymmetric
    return result


def embeddings():
    for shape in ((10, 64), (9, 33), (8, 2, 32)):
        net = Layers()
        inputs = [net.input("ids", [5], "int32"), net.kernel(shape, 1)]
        yield net.output("y", net.op("EMBEDDING_LOOKUP", inputs, [5, *shape[1:]], "float32"))


_STEPS, _FEATURES, _CELLS = 4, 12, 8


def recurrent_layers():
    sequence, step = (1, _STEPS, _FEATURES), (2, _FEATURES)
    for asymmetric in (False, True):
        options = {"fused_activation_function": "TANH", "asymmetric_quantize_inputs": asymmetric}
        for parts in ("", "coupled", "projection", "peepholes", "layer_norm", "peepholes layer_norm"):
            yield _net(sequence, _lstm, "UNIDIRECTIONAL_SEQUENCE_LSTM", parts.split(), time_major=False, **options)
            yield _net(step, _lstm, "LSTM", parts.split(), **options)
        yield _net(sequence, _bidirectional_lstm, merge_outputs=True, time_major=False, **options)
        yield _net(step, _rnn, "RNN", 1, **options)
        yield _net(sequence, _sequence_rnn, asymmetric)
        yield _net(sequence, _rnn, "BIDIRECTIONAL_SEQUENCE_RNN", 2, time_major=False, merge_outputs=True, **options)
        yield _net(step, _svdf, rank=1, **options | {"fused_activation_function": "RELU"})


def _state(net, x, size=_CELLS):
    return net.tensor([x.shape[0], size], variable=True)


def _lstm_parameters(net, parts=()):
    """Returns the 17 weights and biases of one direction, with None for those that it lacks."""

    def for_gates(shape, fan_in, count=4):
        return [None if gate == 0 and "coupled" in parts else net.kernel(shape, fan_in) for gate in range(count)]

    weights = [*for_gates([_CELLS, _FEATURES], 4 * _FEATURES), *for_gates([_CELLS, _CELLS], 4 * _CELLS)]
    peepholes = for_gates([_CELLS], 10, 3) if "peepholes" in parts else [None] * 3
    projection = net.kernel([_CELLS, _CELLS], _CELLS) if "projection" in parts else None
    return [*weights, *peepholes, *for_gates([_CELLS], 10), projection, None]


def _lstm(net, x, op, parts, **options):
    norms = [_positive(net, [_CELLS]) if "layer_norm" in parts else None for _ in range(4)]
    inputs = [x, *_lstm_parameters(net, parts), _state(net, x), _state(net, x), *norms]
    return net.op(op, inputs, [*x.shape[:-1], _CELLS], **options)


def _bidirectional_lstm(net, x, **options):
    states = [_state(net, x) for _ in range(4)]
    inputs = [x, *_lstm_parameters(net), *_lstm_parameters(net), *states, *[None] * 9]
    return net.op("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, [*x.shape[:-1], 2 * _CELLS], **options)


def _rnn(net, x, op, directions, **options):
    inputs = [x]
    for _ in range(directions):
        inputs += [net.kernel(shape, 40) for shape in ([_CELLS, _FEATURES], [_CELLS, _CELLS], [_CELLS])]
        inputs.append(_state(net, x))
    auxiliary = [None] * 3 if directions == 2 else []
    return net.op(op, [*inputs, *auxiliary], [*x.shape[:-1], directions * _CELLS], **options)


def _sequence_rnn(net, x, asymmetric):
    """The schema's table of options is not named after this op, so `Net` cannot fill it in."""
    result = _rnn(net, x, "UNIDIRECTIONAL_SEQUENCE_RNN", 1)
    node, _, _ = net.nodes[-1]
    node.builtinOptionsType = fb.BuiltinOptions.SequenceRNNOptions
    node.builtinOptions = fb.SequenceRNNOptionsT(False, fb.ActivationFunctionType.TANH, asymmetric)
    return result


def _svdf(net, x, **options):
    parameters = [net.kernel(shape, 8) for shape in ([_CELLS, _FEATURES], [_CELLS, _STEPS], [_CELLS])]
    return net.op("SVDF", [x, *parameters, _state(net, x, _CELLS * _STEPS)], [x.shape[0], _CELLS], **options)
