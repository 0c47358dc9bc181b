"""Quantizes the nets of `op_nets.py` in every way that a runtime might know, and works out the right answers.

The right answer is what the float kernels give for the rounded inputs and weights. So it does not rest on any integer
kernel, and a fault that every release shares still shows.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as fb

from litepick.tflite.forms import BIAS_POSITION, WEIGHTS_POSITION, form_of
from litepick.tflite.graph import Graph
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.versions import true_version
from tests.support import op_nets
from tests.support.graphs import SIGNATURE, Value
from tests.support.nets import Layers

# This is a share of an output's range. Rounding nearly always costs under 2%, and the faults that were found cost 8%
# or more.
MAX_ERROR = 0.04
ACTIVATION_TYPES = ("int8", "uint8", "int16")
_LIMITS = {"int2": (-2, 1), "int4": (-8, 7), "int8": (-128, 127), "uint8": (0, 255), "int16": (-32767, 32767)}
# These ops compute new values, so each of their tensors has its own scale. All other ops have one scale throughout.
_RESCALING = """ABS ADD ADD_N CEIL COS CUMSUM DIV ELU EXP FLOOR GELU HARD_SWISH L2_NORMALIZATION LEAKY_RELU LOG LOGISTIC
    LOG_SOFTMAX MEAN MUL NEG PRELU REDUCE_PROD RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIN SOFTMAX SQRT SQUARE
    SQUARED_DIFFERENCE SUB SUM TANH GREATER GREATER_EQUAL LESS LESS_EQUAL TFLite_Detection_PostProcess"""
_SCALES = ("tensor", "channel")
_POSITIVE_INPUTS = ("DIV", "LOG", "RSQRT", "SQRT")
_PROBABILITIES = {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": (1 / 32768, 0)}
_UNIT_RANGE = {"int8": (1 / 128, 0), "uint8": (1 / 128, 128), "int16": (1 / 32768, 0)}
_FIXED_OUTPUTS = {
    **{"SOFTMAX": _PROBABILITIES, "LOGISTIC": _PROBABILITIES, "TANH": _UNIT_RANGE, "L2_NORMALIZATION": _UNIT_RANGE},
    "LOG_SOFTMAX": {"int8": (1 / 16, 127), "uint8": (1 / 16, 255)},
}


class Case(NamedTuple):
    model: bytes
    graph: Graph
    row: dict  # in the types that the model takes
    expected: dict  # as real numbers

    @property
    def forms(self):
        """The forms of its nodes. The first is the one under test, and the others serve it."""
        return list(filter(None, map(form_of, self.graph.all_nodes())))

    def error_of(self, outputs):
        """Returns the largest error in these raw outputs, as a share of the expected output's range."""
        errors = []
        for name, tensor in self.graph.signatures[SIGNATURE].outputs.items():
            actual, expected = np.float64(tensor.dequantize(outputs[name])), np.float64(self.expected[name])
            if actual.shape != expected.shape or not np.isfinite(actual).all():
                return np.inf
            errors.append(np.abs(actual - expected).max() / (np.ptp([0, *expected.flat]) or 1))
        return max(errors)


class Scheme(NamedTuple):
    """Says how to quantize an op with weights."""

    activations: str
    weights: str
    scales: str = "tensor"  # or `channel`, `block32` or `block64`
    bias: str = "int32"
    output: str | None = None  # by default, the type of the activations
    zero_points: bool = False
    computed: bool = False  # the weights are an input of the model
    dequantized: bool = False  # a DEQUANTIZE node turns the weights into floats
    sparse: bool = False


def all_cases():
    yield from _float_cases()
    yield from _cases_without_weights()
    yield from _conversion_cases()
    yield from _cases_with_weights()
    yield from _recurrent_cases()


class _Draft:
    """A float net whose tensors are given other types one by one. It stays a float net until `finish`."""

    def __init__(self, net):
        self.net = net
        self.node, self.op, _ = net.nodes[-1]
        self.values = {
            index: np.frombuffer(data, "float32").reshape(tensor.shape)
            for index, (tensor, data) in enumerate(net.tensors)
            if data is not None and tensor.type == fb.TensorType.FLOAT32
        }
        for number, value in enumerate(net.inputs.values()):
            low = 0.5 if self.op in _POSITIVE_INPUTS else -2
            drawn = {
                "float32": net.random.uniform(low, 3.5, value.shape) / (1 + number),
                "bool": net.random.random(value.shape) < 0.5,
            }.get(value.dtype, net.random.integers(0, 4, value.shape))
            self.values[value.index] = np.asarray(drawn, value.dtype)
        if self.op in op_nets.COMPARISONS.split():
            self._avoid_near_ties()
        self.stored = {}  # by index, the new type, the values in that type, and the scales, zero points and axis

    def _avoid_near_ties(self):
        """Rounding may decide a comparison of two close values either way, so values become equal or far apart."""
        for number, index in enumerate(self.node.inputs):
            offset = 0 if self.op in ("EQUAL", "NOT_EQUAL") else number / 4
            self.values[index] = np.asarray(np.round(2 * self.values[index]) / 2 + offset, "float32")

    def floats(self, indices):
        return [index for index in indices if index >= 0 and self.net.tensors[index][0].type == fb.TensorType.FLOAT32]

    def round(self, index, dtype, quantization=None):
        """Gives a tensor this type, and rounds its values if it has any. The scales must broadcast against them."""
        values = raw = self.values.get(index)
        if values is not None and dtype == "float16":
            raw = values.astype(dtype)
            self.values[index] = raw.astype("float32")
        elif values is not None:
            scale, zero_point = quantization[:2]
            raw = np.clip(np.round(values / scale) + zero_point, *_LIMITS.get(dtype, (-np.inf, np.inf)))
            self.values[index] = np.asarray((raw - zero_point) * scale, "float32")
        self.stored[index] = dtype, raw, quantization

    def prune(self, index):
        """Makes every third block of these rounded weights zero."""
        _, raw, _ = self.stored[index]
        for array in (self.values[index], raw):
            array.reshape(-1, _block_size(raw))[::3] = 0

    def compress(self, index):
        """Stores only those blocks of the pruned weights that are not zero."""
        dtype, raw, quantization = self.stored[index]
        size = _block_size(raw)
        blocks = raw.reshape(-1, raw.shape[-1] // size, size)
        kept = blocks.any(axis=-1)
        segments, indices = (
            fb.Int32VectorT(values.tolist()) for values in (np.cumsum([0, *kept.sum(axis=1)]), kept.nonzero()[1])
        )
        vector = fb.SparseIndexVector.Int32Vector
        listed = fb.DimensionMetadataT(fb.DimensionType.SPARSE_CSR, 0, vector, segments, vector, indices)
        *rows, within_block = (fb.DimensionMetadataT(denseSize=length) for length in (*raw.shape[:-1], size))
        order, levels = list(range(raw.ndim + 1)), [*rows, listed, within_block]
        self.net.tensors[index][0].sparsity = fb.SparsityParametersT(order, [raw.ndim - 1], levels)
        self.stored[index] = dtype, blocks[kept], quantization

    def insert_before(self, index, op):
        """Makes the node read this tensor through a new node of `op`, and returns the index of that node's output."""
        result = self.net.op(op, [Value(index, self.net.tensors[index][0].shape, "float32", None)]).index
        self.net.nodes[-2:] = reversed(self.net.nodes[-2:])
        self.node.inputs[self.node.inputs.index(index)] = result
        return result

    def run_in_float(self):
        for index, (tensor, data) in enumerate(self.net.tensors):
            if data is not None and index in self.values:
                self.net.tensors[index] = tensor, self.values[index].tobytes()
        row = {name: self.values[value.index] for name, value in self.net.inputs.items()}
        return Session(_with_true_versions(self.net), SIGNATURE, xnnpack=False).run(row)

    def finish(self, expected):
        raw_values = dict(self.values)
        for index, (dtype, raw, quantization) in self.stored.items():
            tensor, data = self.net.tensors[index]
            tensor.type = getattr(fb.TensorType, dtype.upper())
            tensor.quantization = self._parameters(*quantization) if quantization else None
            raw_values[index] = None if raw is None else _packed(np.asarray(raw), dtype)
            self.net.tensors[index] = tensor, None if data is None else raw_values[index].tobytes()
        model = _with_true_versions(self.net)
        row = {name: raw_values[value.index] for name, value in self.net.inputs.items()}
        return Case(model, read_graph(model), row, expected)

    def _parameters(self, scale, zero_point, axis=0, block_size=None):
        if block_size:
            scales = self.net.constant(np.float16(scale[..., ::block_size]))
            details = fb.BlockwiseQuantizationT(scales=scales.index, zeroPoints=-1, blockSize=block_size)
            return fb.QuantizationParametersT(detailsType=fb.QuantizationDetails.BlockwiseQuantization, details=details)
        scales = np.ravel(scale).tolist()
        zero_points = np.broadcast_to(np.ravel(zero_point), len(scales)).astype(int).tolist()
        return fb.QuantizationParametersT(scale=scales, zeroPoint=zero_points, quantizedDimension=axis)


def _block_size(weights):
    """The sparse integer kernels take blocks of 16 weights."""
    return math.gcd(weights.shape[-1], 16)


def _with_true_versions(net):
    model = net.build()
    versions = [true_version(node) for node in read_graph(model).all_nodes()]
    if versions == [version for _, _, version in net.nodes]:
        return model
    net.nodes = [(node, op, version) for (node, op, _), version in zip(net.nodes, versions, strict=True)]
    return net.build()


def _packed(raw, dtype):
    """Types narrower than a byte fill each byte from its low bits up."""
    if dtype not in ("int4", "int2"):
        return raw.astype(dtype)
    bits = np.unpackbits(raw.astype("int8").view("uint8").reshape(-1, 1), axis=1, bitorder="little")
    return np.packbits(bits[:, : int(dtype[-1])].ravel(), bitorder="little")


def _covering(arrays, dtype):
    """Returns the scale and zero point that just cover the arrays. As is the convention, int16 is symmetric."""
    if dtype == "float16":
        return None
    low, high = min(0, *map(np.min, arrays)), max(1e-3, *map(np.max, arrays))
    if dtype == "int16":
        return np.float32(max(-low, high) / 32767), 0
    scale = np.float32((high - low) / 255)
    return scale, round(_LIMITS[dtype][0] - low / scale)


def _float_cases():
    with_weights = op_nets.convolutions, op_nets.dense_layers, op_nets.matrix_products, op_nets.embeddings
    for nets in (op_nets.without_weights, *with_weights, op_nets.recurrent_layers):
        for draft in map(_Draft, nets()):
            yield draft.finish(draft.run_in_float())


def _cases_without_weights():
    for dtype in (*ACTIVATION_TYPES, "float16"):
        for draft in map(_Draft, op_nets.without_weights()):
            yield _without_weights(draft, dtype, rescale=draft.op in _RESCALING.split())
    for dtype in ACTIVATION_TYPES:
        for draft in _drafts_of("CONCATENATION"):
            yield _without_weights(draft, dtype, rescale=True)
        for draft in _drafts_of("MEAN"):  # it has other code for an output with its input's scale
            yield _without_weights(draft, dtype, rescale=False)
    for draft in _drafts_of("SOFTMAX"):
        yield _without_weights(draft, "int8", rescale=True, output=("int16", (1 / 65536, -32768)))


def _drafts_of(op):
    return [_Draft(net) for net in op_nets.without_weights() if net.nodes[-1][1] == op]


def _without_weights(draft, dtype, *, rescale, output=None):
    operands = draft.floats(draft.values)
    shared = _covering([draft.values[index] for index in operands], dtype)
    for index in operands:
        draft.round(index, dtype, _covering([draft.values[index]], dtype) if rescale else shared)
    expected = draft.run_in_float()
    for name, value in draft.net.outputs.items():
        if value.dtype == "float32" and draft.op != "TFLite_Detection_PostProcess":
            own = _FIXED_OUTPUTS.get(draft.op, {}).get(dtype) or _covering([expected[name]], dtype)
            draft.round(value.index, *(output or (dtype, own if rescale else shared)))
    return draft.finish(expected)


def _conversion_cases():
    pairs = [("QUANTIZE", *pair) for pair in itertools.product(("float32", *ACTIVATION_TYPES), ACTIVATION_TYPES)]
    pairs += [("QUANTIZE", "int16", "int32"), ("QUANTIZE", "int32", "int8"), ("QUANTIZE", "int32", "int16")]
    pairs += [("DEQUANTIZE", dtype, "float32") for dtype in (*ACTIVATION_TYPES, "float16")]
    cast_types = (*ACTIVATION_TYPES, "float16", "float32", "int32", "int64")
    pairs += [("CAST", *pair) for pair in itertools.permutations(cast_types, 2)]
    for (op, source, target), shape in itertools.product(pairs, op_nets.SHAPES):
        yield _conversion(op, source, target, shape)
    for dtype, shape in itertools.product((*ACTIVATION_TYPES, "float16"), op_nets.SHAPES):
        yield _stored_operand(dtype, shape)


def _stored_operand(dtype, shape):
    """The narrow constant of a float op, such as a table of positions."""
    net = Layers()
    draft = _Draft(net.output("y", net.binary("ADD", net.input("x", shape), net.weights(shape))))
    _, stored = draft.node.inputs
    draft.round(stored, dtype, _covering([draft.values[stored]], dtype))
    expected = draft.run_in_float()
    draft.insert_before(stored, "DEQUANTIZE")
    return draft.finish(expected)


def _conversion(op, source, target, shape):
    net = Layers()
    draft = _Draft(net.output("y", net.op(op, [net.input("x", shape)])))
    (x,), (y,) = draft.node.inputs, draft.node.outputs
    if op == "CAST":  # it ignores scales
        draft.values[x] = np.round(30 * np.abs(draft.values[x]))
    for index, dtype, headroom in ((x, source, 1), (y, target, 1.3)):
        if op == "CAST" and dtype != "float32":
            draft.round(index, dtype, None if dtype == "float16" else (1.0, 0))
        elif dtype != "float32":
            draft.round(index, dtype, _covering([draft.values[x] * headroom], dtype.replace("int32", "int16")))
    return draft.finish({"y": draft.values[x]})


def _cases_with_weights():
    widths = list(itertools.product(("int8", "int4"), _SCALES))
    narrowest = [("int2", "tensor"), ("int2", "channel")]
    blocks = list(itertools.product(("int8", "int4"), ("block32", "block64")))
    hybrid = [Scheme("float32", *pair) for pair in widths]
    static = [Scheme("int8", *pair) for pair in widths]
    static += [Scheme("int16", *pair, bias) for pair in widths for bias in ("int32", "int64")]
    static += [Scheme("uint8", "uint8", zero_points=True)]
    computed = [Scheme("int8", "int8", computed=True)]
    computed += [Scheme("int16", weights, bias="int64", computed=True) for weights in ("int8", "int16")]
    computed += [Scheme(dtype, dtype, computed=True, zero_points=True) for dtype in ("int8", "uint8")]
    unpacked = [Scheme("float32", "float16", bias=bias, dequantized=True) for bias in ("float32", "float16")]
    unpacked += [
        Scheme("float32", *pair, dequantized=True, zero_points=zero_points)
        for pair in [*widths, ("uint8", "tensor"), ("uint8", "channel"), ("int16", "tensor")]
        for zero_points in (False, True)
        if pair[0] != ("int16" if zero_points else "uint8")
    ]
    # The oldest converters stored the int8 weights of a dynamic-range layer under the type uint8.
    common = [*hybrid, Scheme("float32", "uint8"), *static, *computed, *unpacked]
    sparse = [Scheme(dtype, "int8", scales, sparse=True) for dtype in ("float32", "int8") for scales in _SCALES]
    sparse += [scheme._replace(sparse=True) for scheme in unpacked if scheme.weights == "float16"]
    in_blocks = [Scheme("float32", *pair) for pair in blocks]
    dense_only = [Scheme(dtype, *pair) for pair in narrowest for dtype in ("float32", "int8")]
    dense_only += [Scheme(dtype, dtype, output="int16", zero_points=dtype == "uint8") for dtype in ("int8", "uint8")]
    dense_only += [Scheme("int8", "int8", zero_points=True)]
    # Tied weights reach one of their layers through a TRANSPOSE, and a loop's body may get its weights as inputs.
    computed_hybrid = [Scheme("float32", "int8", scales, computed=True) for scales in _SCALES]
    dense_only += [*computed_hybrid, Scheme("int8", "int8", "channel", computed=True)]
    products = [*computed_hybrid, Scheme("int8", "int8", zero_points=True), Scheme("int16", "int16")]
    tables = [Scheme("float32", *pair) for pair in (*narrowest, ("float16", "tensor"))]
    tables += [Scheme(dtype, dtype, zero_points=True) for dtype in ("int8", "uint8")]
    for nets, schemes in (
        (op_nets.convolutions, [*common, *sparse]),
        (op_nets.dense_layers, [*common, *sparse, *in_blocks, *dense_only]),
        (op_nets.matrix_products, [*common, *products]),
        (
            op_nets.embeddings,
            [*hybrid, *in_blocks, *tables, *unpacked, Scheme("int8", "int8"), Scheme("int16", "int16")],
        ),
    ):
        for scheme in schemes:
            yield from filter(None, (_with_weights(net, scheme) for net in nets()))


def _with_weights(net, scheme):
    """Returns None if the scheme does not apply to the net."""
    draft = _Draft(net)
    node, op = draft.node, draft.op
    weights, x = node.inputs[WEIGHTS_POSITION[op]], node.inputs[2 if op == "TRANSPOSE_CONV" else 0]
    biases = draft.floats(node.inputs[BIAS_POSITION[op] :]) if op in BIAS_POSITION else []
    shape = draft.values[weights].shape
    is_hybrid = scheme.activations == "float32" and not scheme.dequantized
    if getattr(node.builtinOptions, "asymmetricQuantizeInputs", False) and not is_hybrid:
        return None
    if scheme.scales.startswith("block") and (shape[-1] % 64 or len(shape) != 2):
        return None
    if scheme.sparse and (shape[-1] % 16 if op == "FULLY_CONNECTED" else is_hybrid):
        return None
    axis = len(shape) - 1 if op in ("DEPTHWISE_CONV_2D", "BATCH_MATMUL") else 0
    axis -= getattr(node.builtinOptions, "adjY", False)
    weight_scale = _round_weights(draft, weights, scheme, axis)
    if scheme.activations != "float32" and op != "EMBEDDING_LOOKUP":
        quantization = _covering([draft.values[x]], scheme.activations)
        draft.round(x, scheme.activations, quantization)
        for bias in biases:
            draft.round(bias, scheme.bias, (np.float32(quantization[0] * np.ravel(weight_scale)), 0))
    half_biases = biases if scheme.bias == "float16" else []
    for bias in half_biases:
        draft.round(bias, "float16")
    if scheme.sparse:
        draft.prune(weights)
    expected = draft.run_in_float()
    if scheme.activations != "float32":
        dtype = scheme.output or scheme.activations
        own = draft.stored[weights][2] if op == "EMBEDDING_LOOKUP" else _covering(expected.values(), dtype)
        draft.round(node.outputs[0], dtype, own)
    if scheme.activations == "int16" and scheme.bias == "int32" and hasattr(node.builtinOptions, "quantizedBiasType"):
        node.builtinOptions.quantizedBiasType = fb.TensorType.INT32
    if scheme.computed:
        net.tensors[weights] = net.tensors[weights][0], None
        net.inputs["weights"] = Value(weights, shape, scheme.weights, None)
    if scheme.sparse:
        draft.compress(weights)
    if scheme.sparse and (scheme.dequantized or op != "FULLY_CONNECTED"):
        dense = draft.insert_before(weights, "DENSIFY")
        dtype, _, quantization = draft.stored[weights]
        draft.round(dense, dtype, quantization)
    if scheme.dequantized:
        draft.insert_before(node.inputs[WEIGHTS_POSITION[op]], "DEQUANTIZE")
    for bias in half_biases:
        draft.insert_before(bias, "DEQUANTIZE")
    return draft.finish(expected)


def _round_weights(draft, index, scheme, axis=0):
    """Returns the scales. The channels first get different sizes, so that a kernel that drops a scale is far off."""
    values = draft.values[index]
    if scheme.weights == "float16":
        return draft.round(index, "float16")
    along = [-1 if place == axis else 1 for place in range(values.ndim)]
    values = draft.values[index] = values * np.float32(np.geomspace(0.3, 1.5, values.shape[axis]).reshape(along))
    is_signed = scheme.weights != "uint8" or not scheme.zero_points
    low, high = _LIMITS[scheme.weights.removeprefix("u") if is_signed else "uint8"]
    # The zero point is a little off the middle of the range.
    zero_point = (low + high + 1) // 2 + (high - low) // 10 * scheme.zero_points
    steps = high - zero_point
    if scheme.scales.startswith("block"):
        size = int(scheme.scales.removeprefix("block"))
        largest = np.abs(values).reshape(len(values), -1, size).max(-1).repeat(size, -1)
        quantization = np.float32(np.float16(largest / steps)), 0, 0, size
    elif scheme.scales == "channel":
        others = tuple(place for place in range(values.ndim) if place != axis)
        quantization = np.abs(values).max(others, keepdims=True) / steps, zero_point, axis
    else:
        quantization = np.abs(values).max() / steps, zero_point
    draft.round(index, scheme.weights.removeprefix("u") if is_signed else "uint8", quantization)
    if is_signed and scheme.weights == "uint8":
        _, raw, _ = draft.stored[index]
        draft.stored[index] = "uint8", raw.astype("int8").view("uint8"), quantization
    return quantization[0]


def _recurrent_cases():
    for weights in ("int8", "uint8"):
        for net in op_nets.recurrent_layers():
            draft = _Draft(net)
            peepholes = draft.node.inputs[9:12] if draft.op.endswith("LSTM") else []
            for index in draft.floats(draft.node.inputs[1:]):
                if index in draft.values and (draft.values[index].ndim == 2 or index in peepholes):
                    _round_weights(draft, index, Scheme("float32", weights))
            yield draft.finish(draft.run_in_float())
    for net in op_nets.recurrent_layers():
        node, op, _ = net.nodes[-1]
        if node.builtinOptions.asymmetricQuantizeInputs:
            continue
        if op in ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM") and node.inputs[10] < 0 and node.inputs[21] < 0:
            yield _integer_lstm(net)
        if op == "SVDF":
            yield _integer_svdf(net)


def _integer_lstm(net):
    """The LSTM's inputs are its data, 8 weights, 3 peepholes, 4 biases, a projection with its bias, and 2 states."""
    draft = _Draft(net)
    inputs = draft.node.inputs
    quantization = _covering([draft.values[inputs[0]]], "int8")
    draft.round(inputs[0], "int8", quantization)
    matrices = draft.floats([*inputs[1:9], inputs[16]])
    scales = {index: _round_weights(draft, index, Scheme("int8", "int8")) for index in matrices}
    for weights, bias in zip(draft.floats(inputs[1:5]), draft.floats(inputs[12:16]), strict=True):
        draft.round(bias, "int32", (quantization[0] * scales[weights], 0))
    expected = draft.run_in_float()
    output = _covering(expected.values(), "int8")
    draft.round(draft.node.outputs[0], "int8", output)
    draft.round(inputs[18], "int8", output)
    draft.round(inputs[19], "int16", (2**-12, 0))
    gates = [net.tensor([0], "int16", (2**-12, 0)) for _ in range(4)]
    hidden = net.tensor([0], "int8", (1 / 200, 0) if inputs[16] >= 0 else output)
    draft.node.intermediates = [value.index for value in (*gates, hidden)]
    return draft.finish(expected)


def _integer_svdf(net):
    draft = _Draft(net)
    x, features, times, bias, state = draft.node.inputs
    draft.round(x, "int8", _covering([draft.values[x]], "int8"))
    _round_weights(draft, features, Scheme("int8", "int8"))
    # The kernel adds in 32 bits, so converters use only 10 of these weights' 16.
    time_scale, state_scale = np.abs(draft.values[times]).max() / 512, 2**-11
    draft.round(times, "int16", (time_scale, 0))
    draft.round(state, "int16", (state_scale, 0))
    draft.round(bias, "int32", (time_scale * state_scale, 0))
    expected = draft.run_in_float()
    draft.round(draft.node.outputs[0], "int8", _covering(expected.values(), "int8"))
    return draft.finish(expected)
