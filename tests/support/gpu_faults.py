"""One small net for each way in which LiteRT 2's GPU accelerator goes wrong, by words from the warning."""

from tests.support.nets import Layers

BORDER = [[0, 0], [1, 1], [1, 1], [0, 0]]
IMAGE = [1, 4, 4, 4]


def _negative(net, x):
    return net.op("NEG", [net.op("EXP", [x])])


def _top_two(net, x):
    found = [net.tensor([1, 2], dtype) for dtype in ("float32", "int32")]
    net.node("TOPK_V2", [x, net.ints(2)], found)
    return found[0]


def _choose(net, x, otherwise):
    return net.op("SELECT_V2", [net.binary("GREATER", x, 0.0, dtype="bool"), x, otherwise], x.shape, "float32")


def _first_quantized_half(net, x):
    halves = net.split(net.op("QUANTIZE", [x], dtype="int8", quantization=(0.05, 0)), 3, [2, 2])
    return net.op("DEQUANTIZE", [halves[0]], dtype="float32", version=2)


def _strided_point(net, x):
    x = net.op("QUANTIZE", [x], dtype="int8", quantization=(0.05, 0))
    y = net.convolve(x, 8, (1, 1), stride=2, quantization=(0.1, 0), version=3)
    return net.op("DEQUANTIZE", [y], dtype="float32", version=2)


def _grouped_point(net, x):
    x = net.op("QUANTIZE", [x], dtype="int8", quantization=(0.05, 0))
    y = net.convolve(x, 64, (1, 1), groups=2, quantization=(0.5, 0))
    return net.op("DEQUANTIZE", [y], dtype="float32", version=2)


def _ids(net, x):
    return net.reshape(net.op("CAST", [net.binary("ADD", net.op("TANH", [x]), 4.0)], dtype="int32"), [6])


def _lookup(net, x):
    table = net.constant(net.random.integers(-127, 128, [8, 4]), "int8", quantization=(0.05, 0))
    return net.op("EMBEDDING_LOOKUP", [_ids(net, x), table], [6, 4], "float32")


def _gather_of_bytes(net, x):
    table = net.constant(net.random.integers(0, 256, [8, 4]), "uint8")
    return net.op("CAST", [net.gather_rows(table, _ids(net, x))], dtype="float32")


def _best_index(net, x):
    index = net.op("ARG_MAX", [x, net.ints(1)], [8], "int32", output_type=2)
    return net.op("CAST", [index], dtype="float32")


_CASES = {
    "lays its constant along other axes": ([3, 4], lambda n, x: n.binary("ADD", x, n.weights([3, 4]))),
    "wrong axes of a 3-D tensor": ([2, 3, 4], lambda n, x: n.pad(x, BORDER[:3])),
    "does not pad a batch of 1": (IMAGE, lambda n, x: n.pad(x, [[1, 0], [0, 0], [0, 0], [0, 0]])),
    "drops its value": (IMAGE, lambda n, x: n.pool("AVERAGE_POOL_2D", n.pad(x, BORDER), 2, 1)),
    "channels are not in fours": (IMAGE, lambda n, x: n.convolve(x, 8, groups=2)),
    "1x1 window with a multiplier": (IMAGE, lambda n, x: n.convolve(x, 8, (1, 1), groups=None)),
    "does not flatten": (IMAGE, lambda n, x: n.dense(x, 4, fused_activation_function="NONE")),
    "quantized output that nothing reads": (IMAGE, _first_quantized_half),
    "ignores adj_x and adj_y": ([4, 4], lambda n, x: n.matmul(x, n.weights([4, 4]), adj_y=True)),
    "does not broadcast a matrix": ([2, 4, 4], lambda n, x: n.matmul(x, n.reduce("MEAN", x, [0]))),
    "sums only forwards": ([1, 4], lambda n, x: n.op("CUMSUM", [x, n.ints(1)], reverse=True)),
    "misreads an fp16 branch": (IMAGE, lambda n, x: _choose(n, x, n.weights([], "float16"))),
    "a slope per value": ([2, 2, 2, 4], lambda n, x: n.op("PRELU", [x, n.weights([2, 2, 4])])),
    "a slope above 1": ([1, 8], lambda n, x: n.op("LEAKY_RELU", [x], alpha=1.5)),
    "two of its inputs are one tensor": ([1, 4, 4], lambda n, x: n.matmul(x, x, adj_y=True)),
    "a split into one part": ([2, 4], lambda n, x: n.split(x, 1, [4])[0]),
    "a join of one part": ([1, 3], lambda n, x: n.concat([x], 0)),
    "the last axis is in fours": ([1, 6], _top_two),
    "leaves its border out": (IMAGE, lambda n, x: n.pool("MAX_POOL_2D", n.pad(_negative(n, x), BORDER), 2, 1)),
    "fewer than 4 channels": ([8, 2], _best_index),
    "strided 1x1 convolution": (IMAGE, _strided_point),
    "grouped 1x1 convolution": ([1, 4, 4, 64], _grouped_point),
    "a table with one scale": ([1, 6], _lookup),
    "a constant table of uint8": ([1, 6], _gather_of_bytes),
}
FAULTY = list(_CASES)


def faulty_net(words):
    shape, build = _CASES[words]
    net = Layers()
    return net.output("y", build(net, net.input("x", shape)))


def projection_shortcut():
    """A float residual block that halves the image, as in a ResNet. Its shortcut is a strided 1 x 1 convolution."""
    net = Layers()
    x = net.input("x", [1, 7, 8, 32])
    return net.output("y", net.binary("ADD", net.convolve(x, 32, stride=2), net.convolve(x, 32, (1, 1), stride=2)))
