"""Every op, in seeded random forms and layouts, gives in both Core ML formats what LiteRT's own kernel gives."""

import os

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as fb

from litepick.tflite.reader import read_graph
from litepick.variants.coreml.translate.program import OPS
from tests.support.coreml_files import FORMATS, Translated
from tests.support.graphs import Net

# LITEPICK_SEEDS=20 searches further.
SEEDS = range(int(os.environ.get("LITEPICK_SEEDS", 1)))
CASES = {}


class Draws(Net):
    """A graph of many separate cases, since converting one costs more than running it."""

    def __init__(self, seed):
        super().__init__(seed=seed)
        self.feed = {}
        self.shapes = []

    def number(self, low, high):
        return int(self.random.integers(low, high + 1))

    def pick(self, *choices):
        return choices[self.number(0, len(choices) - 1)]

    def flag(self):
        return self.pick(False, True)

    def shape(self, lowest=1, highest=4):
        return [self.number(1, 4) for _ in range(self.number(lowest, highest))]

    def image(self, channels=None):
        return self.normal([self.pick(1, 1, 2), self.number(5, 9), self.number(5, 9), channels or self.number(1, 4)])

    def normal(self, shape):
        return self.given(self.random.normal(size=shape).astype(np.float32))

    def integers(self, shape, low, high):
        return self.given(self.random.integers(low, high, shape).astype(np.int32))

    def given(self, values):
        """An input, which a TRANSPOSE leaves in a random layout."""
        values, name = np.asarray(values), f"in_{len(self.feed)}"
        axes = self.random.permutation(values.ndim)
        self.feed[name] = values.transpose(axes).copy()
        stored = self.feed[name].shape
        if values.ndim > 5:
            self.feed[name] = self.feed[name].ravel()
        x = self.reshape(self.input(name, self.feed[name].shape, values.dtype.name), stored)
        return self.op("TRANSPOSE", [x, self.ints(np.argsort(axes))], values.shape) if values.ndim > 1 else x

    def ints(self, values):
        return self.constant(values, "int32")

    def maybe_given(self, values):
        return self.given(values) if self.flag() else self.constant(values)

    def case(self, op, inputs, dtype=None, shape=None, **options):
        self.keep(op, self.op(op, inputs, shape, dtype, **options))

    def cases(self, op, inputs, dtypes, **options):
        outputs = [self.tensor([], dtype) for dtype in dtypes]
        self.node(op, inputs, outputs, **options)
        for output in outputs:
            self.keep(op, output)

    def keep(self, op, value):
        """Flat, since Core ML's arrays have at most five axes. The shape is compared too."""
        self.output(f"{op}_{len(self.outputs)}", self.reshape(value, [-1]))
        self.shapes.append(self.op("SHAPE", [value], [], "int32", out_type=fb.TensorType.INT32))

    def last(self, op):
        return next(node for node, name, _ in reversed(self.nodes) if name == op)

    def activation(self):
        return {"fused_activation_function": self.pick("NONE", "RELU", "RELU6", "RELU_N1_TO_1")}

    def window(self):
        strides = {"stride_h": self.number(1, 3), "stride_w": self.number(1, 3)}
        return {"padding": self.pick("SAME", "VALID"), **strides, **self.activation()}

    def broadcast_pair(self, make):
        shape = self.shape(0, 5)
        part = [self.pick(size, size, 1) for size in shape][self.number(0, len(shape)) :]
        pair = [self.given(make(shape)), self.maybe_given(make(part))]
        return pair[:: self.pick(1, -1)]


def draws(count):
    def register(function):
        CASES[function.__name__] = (function, count)
        return function

    return register


@draws(1)
def unary(net):
    for op in "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC NEG ROUND SIGN SIN SQUARE TANH ZEROS_LIKE".split():  # noqa: SIM905
        net.case(op, [net.normal(net.shape())])
    for op in ("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"):
        net.case(op, [net.given(np.float32([-7, -0.5, 0.5, 3, 7]))])
    for op in ("LOG", "SQRT", "RSQRT"):
        net.case(op, [net.given(np.float32([1e-12, 1e-5, 0.3, 50]))])
    for approximate in (False, True):
        net.case("GELU", [net.normal([40])], approximate=approximate)
    net.case("LEAKY_RELU", [net.normal(net.shape())], alpha=0.3)
    net.case("ROUND", [net.given(np.float32([-1.5, -0.5, 0.5, 1.5, 2.5]))])
    net.case("FAKE_QUANT", [net.normal([40])], min=-0.7, max=1.3, num_bits=4)
    net.case("BUCKETIZE", [net.normal([3, 5])], "int32", boundaries=[-0.5, 0.0, 1.0])
    for dtype in ("int32", "bool"):
        there = net.op("CAST", [net.given(np.float32([-2.7, -0.2, 0, 0.9, 3.5]))], dtype=dtype)
        net.case("CAST", [there], "float32")


@draws(2)
def binary(net):
    def floats(shape):
        return net.random.normal(size=shape).astype(np.float32)

    def whole(shape):
        return (net.random.integers(1, 4, shape) * net.random.choice([-1, 1], shape)).astype(np.int32)

    for op in ("ADD", "SUB", "MUL", "DIV"):
        net.case(op, net.broadcast_pair(floats), **net.activation())
        net.case(op, net.broadcast_pair(whole), fused_activation_function="NONE")
    for op in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"):
        net.case(op, net.broadcast_pair(floats))
    shape = net.shape()
    net.case("ADD_N", [net.normal(shape) for _ in range(3)])
    net.case("ATAN2", [net.given(np.float32([1, -1, 1, -1, 2, 0, 0])), net.given(np.float32([2, 2, -2, -2, 0, 0, -1]))])
    net.case("RIGHT_SHIFT", [net.integers([4], -99, 99), net.ints([0, 1, 2, 3])])
    net.case("ADD", [net.normal([2, 3, 2, 2, 2, 3]), net.normal([3, 2, 1, 1, 3])], fused_activation_function="NONE")
    for op in ("FLOOR_DIV", "FLOOR_MOD"):
        net.case(op, [net.integers(shape, -20, 20), net.maybe_given(whole(shape))])
    net.case("POW", [net.given(floats(shape) - 3), net.maybe_given(whole(shape).astype(np.float32))])
    net.case("POW", [net.given(np.abs(floats(shape))), net.constant(1.5)])
    image = net.image()
    net.case("PRELU", [image, net.weights(net.pick(image.shape[1:], image.shape[3:], (1, 1, image.shape[3])))])


@draws(2)
def logic(net):
    shape = [*net.shape(0, 3), 3]

    def flags(sizes):
        return net.op("LESS", [net.normal(sizes), net.constant(0.0)], dtype="bool")

    for op in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        other = net.maybe_given(net.random.integers(0, 3, net.pick(shape, [])).astype(np.int32))
        net.case(op, [net.integers(shape, 0, 3), other][:: net.pick(1, -1)], "bool")
    for op in ("LOGICAL_AND", "LOGICAL_OR"):
        net.case(op, [flags(shape), flags(shape[-1:])])
    net.case("LOGICAL_NOT", [net.given(net.random.random(shape) < 0.5)])
    net.case("SELECT", [flags(net.pick(shape, shape[:1])), net.normal(shape), net.weights(shape)], "float32")
    net.case("SELECT_V2", [flags(shape), net.normal(shape[-1:]), net.constant(2.0)], "float32")
    for sizes in (shape, [1, 1]):
        net.case("SELECT_V2", [flags(sizes), net.constant(1), net.constant(2)], "int32")
    for op in ("REDUCE_ANY", "REDUCE_ALL"):
        net.case(op, [flags(shape), net.ints([-1])], keep_dims=net.flag())


@draws(2)
def reductions(net):
    for op in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"):
        shape = net.shape(1, 6)
        axes = net.random.integers(-len(shape), len(shape), net.number(1, 3))
        net.case(op, [net.normal(shape), net.ints(axes)], keep_dims=net.flag())
    shape = net.shape()
    axis = net.number(-len(shape), len(shape) - 1)
    for op in ("ARG_MAX", "ARG_MIN"):
        net.case(op, [net.normal(shape), net.ints(axis)], "int64", output_type=fb.TensorType.INT64)
    net.case("CUMSUM", [net.normal(shape), net.ints(axis)], exclusive=net.flag(), reverse=net.flag())
    net.case("SOFTMAX", [net.normal(shape)], beta=net.pick(1.0, 0.5))
    net.case("LOG_SOFTMAX", [net.given(net.random.normal(0, 60, shape).astype(np.float32))])
    net.case("L2_NORMALIZATION", [net.given(np.float32([[3, 4], [0, 0]]))], fused_activation_function="NONE")
    net.cases("TOPK_V2", [net.normal([*shape, 5]), net.ints(net.number(1, 5))], ["float32", "int32"])
    net.case("LOCAL_RESPONSE_NORMALIZATION", [net.image(6)], radius=net.number(1, 2), bias=2.0, alpha=0.3, beta=0.75)


@draws(4)
def convolutions(net):
    kernel, groups = [net.number(1, 3), net.number(1, 3)], net.number(1, 2)
    dilations = {"dilation_h_factor": net.number(1, 2), "dilation_w_factor": net.number(1, 2)}
    weights = net.weights([4, *kernel, 2], net.pick("float32", "float16"))
    net.case("CONV_2D", [net.image(2 * groups), weights, net.weights([4])], **net.window(), **dilations)
    net.case("CONV_2D", [net.image(2), net.normal([3, *kernel, 2]), net.weights([3])], **net.window())
    padded = net.op("PAD", [net.image(2), net.ints([[0, 0], *net.random.integers(0, 3, (2, 2)), [0, 0]])])
    net.case("CONV_2D", [padded, weights, net.weights([4])], **net.window())
    inputs = [net.image(3), net.weights([1, *kernel, 3 * groups]), net.weights([3 * groups])]
    net.case("DEPTHWISE_CONV_2D", inputs, depth_multiplier=groups, **net.window(), **dilations)

    window, x = net.window(), net.image(2)
    sizes = [
        _transposed_size(net, size, span, window[stride], window["padding"])
        for size, span, stride in zip(x.shape[1:3], kernel, ("stride_h", "stride_w"), strict=True)
    ]
    inputs = [net.ints([x.shape[0], *sizes, 3]), net.weights([3, *kernel, 2]), x, net.weights([3])]
    net.case("TRANSPOSE_CONV", inputs[: net.number(3, 4)], "float32", **window)


def _transposed_size(net, size, span, stride, padding):
    """Any size that a convolution would take to `size`."""
    return (size - 1) * stride + (1 if padding == "SAME" else span) + net.pick(stride - 1, net.number(0, stride - 1))


@draws(2)
def volumes(net):
    kernel = [net.number(1, 3) for _ in range(3)]
    options = {**net.window(), "stride_d": net.number(1, 2), "dilation_d_factor": net.number(1, 2)}
    net.case("CONV_3D", [net.normal([1, 5, 4, 6, 2]), net.weights([*kernel, 2, 3]), net.weights([3])], **options)
    node = net.last("CONV_3D")
    spans = [(kernel[0] - 1) * options["dilation_d_factor"] + 1, *kernel[1:]]
    strides = [options[f"stride_{axis}"] for axis in "dhw"]
    sizes = [_transposed_size(net, 3, *pair, options["padding"]) for pair in zip(spans, strides, strict=True)]
    inputs = [net.ints([1, *sizes, 3]), net.weights([*kernel, 3, 2]), net.normal([1, 3, 3, 3, 2]), net.weights([3])]
    net.case("CONV_3D_TRANSPOSE", inputs, "float32")
    transposed = net.last("CONV_3D_TRANSPOSE")
    transposed.builtinOptionsType, transposed.builtinOptions = node.builtinOptionsType, node.builtinOptions


@draws(4)
def pools_and_resizing(net):
    for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"):
        x = net.image()
        height, width = net.pick(x.shape[1:3], (net.number(1, 4), net.number(1, 4)), (3, 3))
        net.case(op, [x], filter_height=height, filter_width=width, **net.window())
    for op in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
        for corners, centres in ((False, False), (True, False), (False, True)):
            x = net.image()
            sizes = net.pick(np.multiply(x.shape[1:3], net.number(1, 3)), [net.number(1, 21), net.number(1, 21)])
            net.case(op, [x, net.ints(sizes)], align_corners=corners, half_pixel_centers=centres)


@draws(5)
def matrices(net):
    shape, units = net.shape(2, 5), net.number(1, 5)
    bias = net.pick(None, net.weights([units]))
    net.case("FULLY_CONNECTED", [net.normal(shape), net.weights([units, shape[-1]]), bias], keep_num_dims=net.flag())
    x = net.image()
    net.case("FULLY_CONNECTED", [x, net.weights([units, int(np.prod(x.shape[1:]))]), bias], **net.activation())
    weights = net.pick(net.normal, net.weights)([units, 3])
    for _ in range(2):
        net.case("FULLY_CONNECTED", [net.normal([2, 3]), weights, bias], **net.activation())
    for _ in range(2):
        batch, (rows, depth, columns), flips = net.shape(0, 3), net.shape(3, 3), (net.flag(), net.flag())
        other = [net.pick(size, 1) for size in batch][net.number(0, len(batch)) :]
        a = net.normal([*batch, *[rows, depth][:: -1 if flips[0] else 1]])
        b = net.pick(net.normal, net.weights)([*other, *[depth, columns][:: -1 if flips[1] else 1]])
        net.case("BATCH_MATMUL", [a, b], adj_x=flips[0], adj_y=flips[1])


@draws(3)
def fourier(net):
    lengths = [net.pick(1, 4), net.pick(4, 8)]
    x = net.normal([2, net.number(1, 5), net.number(3, 9)])
    spectrum = net.reshape(net.op("RFFT2D", [x, net.ints(lengths)], dtype="complex64"), [2, -1])
    for op in ("REAL", "IMAG", "COMPLEX_ABS", "CAST"):
        net.case(op, [spectrum], "float32")


@draws(12)
def reshaping(net):
    """Chains of reshapes and transposes, of up to six axes, which become few ops or none."""
    x = net.normal([4, 6, 6, 4])
    for _ in range(net.number(1, 3)):
        shape = [1] * net.number(1, 6)
        for factor in (2, 2, 2, 2, 2, 2, 3, 3):
            shape[net.number(0, len(shape) - 1)] *= factor
        axes = net.random.permutation(len(shape))
        x = net.op("TRANSPOSE", [net.reshape(x, shape), net.ints(axes)], np.take(shape, axes))
    net.case("RELU", [x])


@draws(3)
def joining(net):
    shape = net.shape(1, 5)
    axis = net.number(-len(shape), len(shape) - 1)
    parts = [net.normal(shape), net.weights(shape), net.normal(shape)]
    net.case("CONCATENATION", parts, axis=axis)
    net.case("PACK", parts, values_count=3, axis=axis)
    net.cases("UNPACK", parts[:1], ["float32"] * shape[axis], num=shape[axis], axis=axis)
    shape[axis] = 6
    x = net.normal(shape)
    net.cases("SPLIT", [net.ints(axis), x], ["float32"] * 3, num_splits=3)
    net.cases("SPLIT_V", [x, net.ints([1, -1, 2]), net.ints(axis)], ["float32"] * 3, num_splits=3)
    net.case("TILE", [x, net.ints([net.number(1, 2) for _ in shape])])
    net.case("REVERSE_V2", [x, net.ints([axis])])
    net.case("EXPAND_DIMS", [net.normal(shape[:4]), net.ints(net.pick(0, 1, -1))])
    net.case("SQUEEZE", [net.normal([1, 3, 1, 2])], squeeze_dims=net.pick([], [-2]))
    net.case("BROADCAST_TO", [net.normal([3, 1]), net.ints([2, 3, 4])], version=2)


@draws(3)
def padding(net):
    shape = [size + 2 for size in net.shape()]
    amounts = net.random.integers(0, 3, (len(shape), 2)) * net.random.integers(0, 2, (len(shape), 1))
    net.case("PAD", [net.normal(shape), net.ints(amounts)])
    net.case("PADV2", [net.normal(shape), net.ints(amounts), net.maybe_given(np.float32(1.5))])
    net.case("PADV2", [net.integers(shape, 0, 9), net.ints(amounts), net.constant(7)])
    for mode in ("REFLECT", "SYMMETRIC"):
        net.case("MIRROR_PAD", [net.normal(shape), net.ints(amounts)], mode=mode)
        net.case("MIRROR_PAD", [net.image(), net.ints([[0, 0], [1, 2], [2, 0], [0, 0]])], mode=mode)
    net.case("DILATE", [net.normal(shape), net.ints([net.number(1, 3) for _ in shape]), net.constant(0.5)])
    net.case("STABLEHLO_PAD", [net.normal([4, 5]), net.constant(0.5)])
    node = net.last("STABLEHLO_PAD")
    node.builtinOptions2Type = fb.BuiltinOptions2.StablehloPadOptions
    node.builtinOptions2 = fb.StablehloPadOptionsT([1, 0], [0, 2], [net.number(0, 2), 1])


@draws(2)
def blocks(net):
    block = net.number(2, 3)
    net.case("SPACE_TO_DEPTH", [net.normal([1, 6, 12, 2])], block_size=block)
    net.case("DEPTH_TO_SPACE", [net.normal([1, 2, 3, 36])], block_size=block)
    net.case("SPACE_TO_BATCH_ND", [net.normal([2, 5, 4, 3]), net.ints([block, 2]), net.ints([[0, 1], [1, 1]])])
    net.case("SPACE_TO_BATCH_ND", [net.normal([2, 5, 3]), net.ints([block]), net.ints([[1, 0]])])
    net.case("BATCH_TO_SPACE_ND", [net.normal([12, 2, 3, 2]), net.ints([block, 2]), net.ints([[0, 1], [1, 1]])])
    net.case("MATRIX_DIAG", [net.normal(net.shape(1, 3))])
    net.case("MATRIX_SET_DIAG", [net.normal([2, *net.pick([3, 4], [4, 3])]), net.normal([2, 3])])


@draws(8)
def slices(net):
    shape = [size + 1 for size in net.shape(1, 4)]
    x = net.normal(shape)
    begin = np.int32([net.number(0, size - 1) for size in shape])
    counts = [net.number(1, size - start) for size, start in zip(shape, begin, strict=True)]
    net.case(
        "SLICE", [x, net.ints(begin), net.ints([net.pick(count, -1) for count in counts])], shape=[-1] * len(shape)
    )
    net.case("SLICE", [x, net.given(begin), net.ints(counts)], shape=counts)
    net.case("DYNAMIC_UPDATE_SLICE", [x, net.normal(counts), net.maybe_given(begin + net.number(-1, 1))])

    strides = [net.pick(1, 1, 2, -1, -2) for _ in shape]
    end = [net.number(start + 1, 6) if step > 0 else -7 for start, step in zip(begin, strides, strict=True)]
    masks = {f"{name}_mask": net.number(0, 2 ** len(shape) - 1) for name in ("begin", "end")}
    shrunk = sum(1 << axis for axis, step in enumerate(strides) if step == 1 and net.flag()) & ~masks["begin_mask"]
    bounds = [net.ints(begin - np.multiply(shape, net.flag())), net.ints(end), net.ints(strides)]
    net.case("STRIDED_SLICE", [x, *bounds], shrink_axis_mask=shrunk, **masks)
    bounds = [net.ints([0, 0, 1]), net.ints([0, 0, 2]), net.ints([1, 1, 1])]
    net.case("STRIDED_SLICE", [net.normal([2, *shape[:2]]), *bounds], ellipsis_mask=1, new_axis_mask=2)
    bounds = [net.given(begin[:1]), net.given(begin[:1] + 1), net.ints([1])]
    net.case("STRIDED_SLICE", [x, *bounds], shrink_axis_mask=1)


@draws(3)
def gathers(net):
    shape = [size + 1 for size in net.shape(2, 4)]
    axis = net.number(0, len(shape) - 1)
    batch = net.number(0, axis)
    indices = net.random.integers(0, shape[axis], [*shape[:batch], *net.shape(0, 1)]).astype(np.int32)
    net.case("GATHER", [net.normal(shape), net.maybe_given(indices)], axis=axis - len(shape), batch_dims=batch)
    net.case("GATHER", [net.weights([7, 3]), net.integers(net.shape(0, 2), 0, 7)], axis=0)
    net.case("EMBEDDING_LOOKUP", [net.integers([4], 0, 7), net.weights([7, 3])], "float32")
    places = net.integers([3, 2, axis + 1], 0, 2)
    net.case("GATHER_ND", [net.normal(shape), places])
    net.case("SCATTER_ND", [places, net.normal([3, 2, *shape[axis + 1 :]]), net.ints(shape)], "float32")
    levels = [net.ints(4), net.constant(2.0), net.constant(-1.0)]
    net.case("ONE_HOT", [net.integers(shape, -1, 5), *levels], "float32", axis=net.pick(-1, axis))
    net.case("REVERSE_SEQUENCE", [net.normal([4, 3, 2]), net.integers([3], 0, 5)], seq_dim=0, batch_dim=1)
    inputs = [net.given(np.int32([[0, 1], [2, 0]])), net.ints([3, 2]), net.normal([2]), net.constant(0.5)]
    net.case("SPARSE_TO_DENSE", inputs, "float32", validate_indices=False)
    net.case("SEGMENT_SUM", [net.normal([4, 2]), net.ints([0, 0, 1, 2])])
    for kind in ("SUM", "PROD", "MAX", "MIN"):
        net.case(f"UNSORTED_SEGMENT_{kind}", [net.normal([5, 2]), net.integers([5], -1, 3), net.ints([4])])


@draws(1)
def shape_arithmetic(net):
    x = net.normal([2, 3, 4])
    shape = net.op("SHAPE", [x], [3], "int32", out_type=fb.TensorType.INT32)
    backwards = net.op("REVERSE_V2", [shape, net.ints([0])])
    net.case("RESHAPE", [x, backwards])
    net.case("FILL", [backwards, net.normal([])], "float32")
    net.case("RANGE", [net.ints(0), net.op("RANK", [x], [], "int32"), net.ints(1)])
    net.case("BROADCAST_ARGS", [shape, net.ints([5, 1, 1, 1])])
    for op in ("STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM"):
        net.case(op, [x, net.normal([2, 3, 4])])


@draws(2)
def suppression(net):
    corners = net.random.random((12, 2))
    boxes = np.hstack([corners, corners + net.random.uniform(0.2, 0.6, (12, 2))]).astype(np.float32)
    inputs = [net.given(boxes), net.normal([12]), net.ints(net.pick(3, 10)), net.constant(0.2), net.constant(-0.5)]
    net.cases("NON_MAX_SUPPRESSION_V4", inputs, ["int32", "int32"])
    net.cases("NON_MAX_SUPPRESSION_V5", [*inputs, net.constant(0.0)], ["int32", "float32", "int32"])


def drawn(name, seed):
    net, (function, count) = Draws(seed), CASES[name]
    for _ in range(count):
        function(net)
    return net.output("shapes", net.op("CONCATENATION", net.shapes, axis=0))


@pytest.mark.parametrize("variant", FORMATS)
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", CASES)
def test_against_litert(name, seed, variant, tmp_path):
    net = drawn(name, seed)
    Translated(net.build(), net.feed, tmp_path, variant).check()


def test_no_translation_goes_untested():
    here = {node.op for name in CASES for node in read_graph(drawn(name, 0).build()).subgraph().nodes}
    in_test_graphs = {
        *("IF", "WHILE", "STABLEHLO_COMPOSITE", "SET_ROW", "LAYER_NORM", "DENSIFY", "QUANTIZE", "DEQUANTIZE"),
        *("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "Convolution2DTransposeBias", "TFLite_Detection_PostProcess"),
    }
    assert {op for op in OPS.keys() - here - in_test_graphs if not op.startswith("Flex")} == set()
