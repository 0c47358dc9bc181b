"""Builds tiny real .tflite files, with signatures, without TensorFlow.

net = Net()
x = net.input("image", [1, 8, 8, 3])
net.output("scores", net.op("SOFTMAX", [net.dense(net.conv(x, 4), 10)], beta=1.0))
net.write(tmp_path / "model.tflite")
"""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as fb

from litepick.tflite.writer import options_table

SIGNATURE = "serving_default"

_ENUMS = {
    "fused_activation_function": fb.ActivationFunctionType,
    "padding": fb.Padding,
    "mode": fb.MirrorPadMode,
    "kernel_type": fb.LSTMKernelType,
}


@dataclass(frozen=True)
class Value:
    """A tensor of a `Net`."""

    index: int
    shape: tuple
    dtype: str
    quantization: tuple | None


class Net:
    """One subgraph and its signature (None for none). `quantization` is (scale, zero point[, axis]), or lists."""

    def __init__(self, signature=SIGNATURE, seed=0):
        self.signature = signature
        self.random = np.random.default_rng(seed)
        self.tensors = []  # (TensorT, its bytes or None)
        self.nodes = []  # (OperatorT, op, version)
        self.inputs = {}
        self.outputs = {}

    def tensor(self, shape, dtype="float32", quantization=None, *, name=None, data=None, variable=False):
        """-1 in `shape` is an open dimension, stored as 1."""
        tensor = fb.TensorT()
        tensor.name = name or f"t{len(self.tensors)}"
        tensor.shape = [1 if size == -1 else int(size) for size in shape]
        tensor.shapeSignature = list(shape) if -1 in shape else None
        tensor.type = getattr(fb.TensorType, dtype.upper())
        tensor.isVariable = variable
        tensor.hasRank = True
        if quantization:
            tensor.quantization = fb.QuantizationParametersT()
            tensor.quantization.scale = np.atleast_1d(quantization[0]).tolist()
            tensor.quantization.zeroPoint = np.broadcast_to(quantization[1], len(tensor.quantization.scale)).tolist()
            tensor.quantization.quantizedDimension = quantization[2] if len(quantization) > 2 else 0
        self.tensors.append((tensor, data))
        return Value(len(self.tensors) - 1, tuple(shape), dtype, quantization)

    def input(self, name, shape, dtype="float32", quantization=None):
        self.inputs[name] = self.tensor(shape, dtype, quantization, name=name)
        return self.inputs[name]

    def output(self, name, value):
        self.outputs[name] = value
        return self

    def constant(self, values, dtype=None, quantization=None):
        """Python floats become float32, and Python ints int32."""
        array = np.asarray(values, dtype)
        if dtype is None and not isinstance(values, np.ndarray):
            array = array.astype({"f": "float32", "i": "int32", "b": "bool"}[array.dtype.kind])
        return self.tensor(array.shape, array.dtype.name, quantization, data=array.tobytes())

    def weights(self, shape, dtype="float32", quantization=None):
        """Seeded random values. float16 ones come through a DEQUANTIZE, as the converter stores them."""
        if dtype.startswith("float"):
            stored = self.constant(self.random.normal(0, 0.5, shape), dtype)
            return self.op("DEQUANTIZE", [stored], dtype="float32", version=3) if dtype == "float16" else stored
        return self.constant(self.random.integers(0, 100, shape), dtype, quantization or (0.01, 0))

    def op(self, op, inputs, shape=None, dtype=None, quantization=None, *, version=1, name=None, **options):
        """A node with one output, by default like its first input. An op that the schema lacks is custom."""
        like = inputs[0] if inputs else Value(-1, (), "float32", None)
        if dtype in (None, like.dtype):
            quantization = quantization or like.quantization
        output = self.tensor(like.shape if shape is None else shape, dtype or like.dtype, quantization, name=name)
        self.node(op, inputs, [output], version=version, **options)
        return output

    def node(self, op, inputs, outputs, *, version=1, **options):
        """Options go by the schema's names, such as `stride_w=2` or `padding="VALID"`. None omits an input."""
        node = fb.OperatorT()
        node.inputs = [-1 if value is None else value.index for value in inputs]
        node.outputs = [value.index for value in outputs]
        if options:
            node.builtinOptionsType, node.builtinOptions = _options(op, options)
        self.nodes.append((node, op, version))

    def dense(self, x, units, *, weights=None, **settings):
        """Flattens all but the first axis. `weights` is their dtype, by default that of `x`."""
        kernel = self.weights([units, int(np.prod(x.shape[1:]))], weights or x.dtype)
        return self.op("FULLY_CONNECTED", [x, kernel, self.bias(x, units)], [x.shape[0], units], **settings)

    def conv(self, x, channels, size=3, *, weights=None, **settings):
        kernel = self.weights([channels, size, size, x.shape[3]], weights or x.dtype)
        settings = {"stride_w": 1, "stride_h": 1, **settings}
        return self.op("CONV_2D", [x, kernel, self.bias(x, channels)], [*x.shape[:3], channels], **settings)

    def reshape(self, x, shape, **settings):
        return self.op("RESHAPE", [x, self.constant(list(shape), "int32")], shape, **settings)

    def bias(self, x, size):
        return self.weights([size], "int32", (x.quantization[0] * 0.01, 0)) if x.quantization else self.weights([size])

    def build(self):
        return build_model([self])

    def write(self, path):
        path.write_bytes(self.build())
        return path


def classifier(features=4, classes=3, seed=0):
    """`x` [1, features] to `scores` [1, classes], through two dense layers and a softmax."""
    net = Net(seed=seed)
    hidden = net.dense(net.input("x", [1, features]), 8, fused_activation_function="RELU", name="hidden")
    return net.output("scores", net.op("SOFTMAX", [net.dense(hidden, classes, name="logits")], beta=1.0))


def loop(turns):
    """The nets of a model that runs a dense layer `turns` times in a WHILE, then a RELU."""
    main, condition, body = Net(), Net(None), Net(None)
    results = [main.tensor([1], "int32"), main.tensor([1, 4])]
    main.node(
        "WHILE", [main.constant([0]), main.input("x", [1, 4])], results, cond_subgraph_index=1, body_subgraph_index=2
    )
    main.output("y", main.op("RELU", [results[1]]))
    for net in (condition, body):
        net.input("turn", [1], "int32")
        net.input("x", [1, 4])
    condition.output(
        "go_on", condition.op("LESS", [condition.inputs["turn"], condition.constant([turns])], dtype="bool")
    )
    body.output("turn", body.op("ADD", [body.inputs["turn"], body.constant([1])]))
    body.output("x", body.dense(body.inputs["x"], 4))
    return [main, condition, body]


def build_model(nets, metadata=None):
    """Each net is a subgraph. `metadata` maps names to bytes."""
    return pack(model_of(nets, metadata))


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def model_of(nets, metadata=None):
    """The schema's own objects, for a test that must change them before `pack`."""
    model = fb.ModelT()
    model.version = 3
    model.buffers = [fb.BufferT()]
    codes = list(dict.fromkeys((op, version) for net in nets for _, op, version in net.nodes))
    model.operatorCodes = [_op_code(*code) for code in codes]
    model.subgraphs = [_subgraph(net, model, codes) for net in nets]
    model.signatureDefs = [_signature(net, index) for index, net in enumerate(nets) if net.signature]
    model.metadata = [
        _filled(fb.MetadataT(), name=name, buffer=_add_buffer(model, data)) for name, data in (metadata or {}).items()
    ]
    return model


def _filled(table, **fields):
    for name, value in fields.items():
        assert hasattr(table, name), f"{type(table).__name__} has no {name}"
        setattr(table, name, value)
    return table


def _add_buffer(model, data):
    model.buffers.append(_filled(fb.BufferT(), data=np.frombuffer(data, np.uint8)))
    return len(model.buffers) - 1


def _op_code(op, version):
    code = getattr(fb.BuiltinOperator, op, fb.BuiltinOperator.CUSTOM)
    custom = op if code == fb.BuiltinOperator.CUSTOM else None
    return _filled(
        fb.OperatorCodeT(), builtinCode=code, deprecatedBuiltinCode=min(code, 127), version=version, customCode=custom
    )


def _subgraph(net, model, codes):
    for tensor, data in net.tensors:
        tensor.buffer = 0 if data is None else _add_buffer(model, data)
    return _filled(
        fb.SubGraphT(),
        name=net.signature,
        tensors=[tensor for tensor, _ in net.tensors],
        operators=[_filled(node, opcodeIndex=codes.index((op, version))) for node, op, version in net.nodes],
        inputs=[value.index for value in net.inputs.values()],
        outputs=[value.index for value in net.outputs.values()],
    )


def _signature(net, index):
    def entries(values):
        return [_filled(fb.TensorMapT(), name=name, tensorIndex=value.index) for name, value in values.items()]

    inputs, outputs = entries(net.inputs), entries(net.outputs)
    return _filled(fb.SignatureDefT(), signatureKey=net.signature, subgraphIndex=index, inputs=inputs, outputs=outputs)


def _options(op, values):
    name = options_table(op)
    fields = {
        camel_case(key): getattr(_ENUMS[key], value) if key in _ENUMS and isinstance(value, str) else value
        for key, value in values.items()
    }
    return getattr(fb.BuiltinOptions, name), _filled(getattr(fb, f"{name}T")(), **fields)


def camel_case(name):
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)
