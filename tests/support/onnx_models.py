"""Small ONNX models with seeded weights, written in ONNX's own text syntax."""

import numpy as np
import onnx
import onnx.parser


def onnx_model(text, opset=17, metadata=None, **constants):
    """`text` is a graph without its name. A constant is an array, or a tuple with the shape of random weights."""
    random = np.random.default_rng(0)
    model = onnx.helper.make_model(
        onnx.parser.parse_graph(f"graph {text}"), ir_version=9, opset_imports=[onnx.helper.make_opsetid("", opset)]
    )
    for name, given in constants.items():
        values = random.normal(0, 0.4, given).astype("float32") if isinstance(given, tuple) else np.asarray(given)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    for node in model.graph.node:
        node.name = f"{next(filter(None, node.output))}_layer"
    onnx.helper.set_model_props(model, metadata or {})
    return model


def dense_model(metadata=None):
    return onnx_model(
        "(float[batch, 20] x) => (float[batch, 30] y) { y = MatMul(x, w) }", metadata=metadata, w=(20, 30)
    )


def save(model, path, weights=None):
    """`weights` names a file, relative to the model's folder, for the model's weights."""
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, "protobuf", save_as_external_data=bool(weights), location=weights, size_threshold=100)
    return path


def recurrent_model(op, direction="forward", *, opset=17, with_state=False, with_lengths=False, attributes=""):
    """Returns a layer of 3 units that reads 2 sequences of 4 steps, and gives all of its outputs."""
    count, gates = 1 + (direction == "bidirectional"), {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    states = ["h", "c"] if op == "LSTM" else ["h"]
    inputs = ["float[4, 2, 5] x", *(f"float[{count}, 2, 3] {state}0" for state in states if with_state)]
    operands = ["x", "w", "r", "b", "lengths" * with_lengths, *(f"{state}0" for state in states if with_state)]
    outputs = [f"float[4, {count}, 2, 3] y", *(f"float[{count}, 2, 3] {state}" for state in states)]
    layer = f'{op}<hidden_size=3, direction="{direction}"{attributes}>({", ".join(operands).rstrip(", ")})'
    return onnx_model(
        f"({', '.join(inputs)}) => ({', '.join(outputs)}) {{ y, {', '.join(states)} = {layer} }}",
        opset,
        w=(count, 3 * gates, 5),
        r=(count, 3 * gates, 3),
        b=(count, 6 * gates),
        lengths=np.int32([4, 2]),
    )


def one_op(op, shape, result_shape=None, opset=20, **constants):
    """`op` is a call that reads `x`, such as `Elu<alpha=0.5>(x)`."""
    return onnx_model(f"(float{shape} x) => (float{result_shape or shape} y) {{ y = {op} }}", opset, **constants)


def guarded_logarithm():
    return onnx_model(
        "(float[2, 9] x) => (float[2, 9] y) { p = Greater(x, zero)  l = Log(x)  y = Where(p, l, zero) }",
        zero=np.float32(0),
    )


def loop_model(steps="three", step="Add(state, x)", condition="Identity(goes_on)"):
    """Returns a loop that runs `steps` times. That is the constant `three`, or `count`, which depends on the input."""
    return onnx_model(
        f"""(float[1, 4] x) => (float[1, 4] y) {{
            positive = Greater(x, zero)  ones = Cast<to=7>(positive)  count = ReduceSum<keepdims=0>(ones)
            y = Loop({steps}, yes, x) <body = step (int64 number, bool goes_on, float[1, 4] state)
                => (bool again, float[1, 4] next) {{ again = {condition}  mixed = {step}  next = Tanh(mixed) }}> }}""",
        **{"zero": np.float32(0), "three": 3, "yes": True, "w": (4, 4)},
    )


def stacking_loop():
    return onnx_model(
        """(float[3, 4] x) => (float[4] last, float[3, 4] all) {
            last, all = Loop(three, yes, first) <body = step (int64 number, bool goes_on, float[4] state)
                => (bool again, float[4] next, float[4] result) {
                again = Identity(goes_on)  row = Gather(x, number)  sum = Add(row, state)  next = Tanh(sum)
                result = Elu<alpha=0.5>(next) }> }""",
        **{"three": 3, "yes": True, "first": (4,)},
    )


# onnx2tf refuses each of these or converts it wrongly, so litepick gives it a substitute.
SUBSTITUTED = {
    "lstm": recurrent_model("LSTM"),
    "lstm of opset 9": recurrent_model("LSTM", "reverse", opset=9, with_state=True),
    "bidirectional lstm": recurrent_model("LSTM", "bidirectional", with_state=True, with_lengths=True),
    "gru": recurrent_model("GRU", "bidirectional", with_lengths=True),
    "gru as pytorch has it": recurrent_model("GRU", with_state=True, attributes=", linear_before_reset=1"),
    "rnn": recurrent_model("RNN", "bidirectional"),
    "grouped conv1d": one_op(
        "Conv<group=2, pads=[2, 1], strides=[2], dilations=[2]>(x, w, b)", [1, 4, 9], [1, 6, 4], w=(6, 2, 3), b=(6,)
    ),
    "overhanging pool": one_op(
        "AveragePool<kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1, count_include_pad=1>(x)",
        [1, 2, 5, 5],
        [1, 2, 3, 3],
    ),
    "overhanging pool with padding": one_op(
        "AveragePool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1, count_include_pad=1>(x)",
        [1, 2, 7, 10],
        [1, 2, 4, 6],
    ),
    "softmax of opset 11": one_op("Softmax<axis=1>(x)", [1, 4, 3, 3], opset=11),
    "log softmax of opset 11": one_op("LogSoftmax(x)", [1, 4, 3], opset=11),
    "log softmax": one_op("LogSoftmax<axis=1>(x)", [1, 4, 3]),
    "softplus": one_op("Softplus(x)", [1, 30]),
    "log sum exp": one_op("ReduceLogSumExp<keepdims=0>(x, axes)", [2, 9, 3], [2, 3], axes=[1]),
    "elu": one_op("Elu<alpha=0.5>(x)", [1, 30]),
    "gelu": one_op('Gelu<approximate="tanh">(x)', [1, 30]),
    "guarded logarithm": guarded_logarithm(),
    "resize to the nearest pixel": one_op("Resize(x, , , sizes)", [1, 2, 4, 5], [1, 2, 7, 9], sizes=[1, 2, 7, 9]),
    "resize by a fraction": one_op(
        'Resize<mode="linear">(x, , scales)', [1, 2, 4, 5], [1, 2, 6, 7], scales=np.float32([1, 1, 1.7, 1.5])
    ),
    "resize with antialiasing": one_op(
        'Resize<mode="linear", antialias=1, axes=[2, 3]>(x, , , sizes)', [1, 2, 8, 8], [1, 2, 3, 3], sizes=[3, 3]
    ),
    "resize that litert has by another name": one_op(
        'Resize<coordinate_transformation_mode="pytorch_half_pixel">(x, , scales)',
        [1, 2, 4, 5],
        [1, 2, 8, 10],
        scales=np.float32([1, 1, 2, 2]),
    ),
}


def random_rows(model, scales=(1, 100)):
    """Returns a row for each scale. The large one makes an exponential overflow."""
    random = np.random.default_rng(1)
    shapes = {value.name: [size.dim_value for size in value.type.tensor_type.shape.dim] for value in model.graph.input}
    return [
        {name: random.normal(0, scale, shape).astype("float32") for name, shape in shapes.items()} for scale in scales
    ]
