"""Small networks of the kinds that people ship, written as their frameworks' converters write them."""

import math

import numpy as np

from tests.support.nets import Layers


def shifted_windows():
    """A Swin block and its patch merging."""
    net, side, window, heads, width = Layers(), 16, 4, 2, 32
    count, tokens, depth = (side // window) ** 2, window**2, width // heads
    x = net.convolve(net.input("x", [1, 32, 32, 3]), width, (2, 2), stride=2, padding="VALID")
    y = net.layer_norm(x)
    y = net.concat([net.index(y, slice(None), slice(2, None)), net.index(y, slice(None), slice(None, 2))], 1)
    grid = [1, side // window, window, side // window, window, width]
    y = net.reshape(net.transpose(net.reshape(y, grid), [0, 1, 3, 2, 4, 5]), [count, tokens, width])
    qkv = net.transpose(net.reshape(net.linear(y, 3 * width), [count, tokens, 3, heads, depth]), [2, 0, 3, 1, 4])
    query, key, value = (net.index(qkv, part) for part in range(3))
    scores = net.binary("ADD", net.matmul(query, key, adj_y=True), net.weights([1, heads, tokens, tokens]))
    scores = net.reshape(scores, [1, count, heads, tokens, tokens])
    scores = net.binary("ADD", scores, net.weights([1, count, 1, tokens, tokens]))
    y = net.matmul(net.op("SOFTMAX", [net.reshape(scores, [count, heads, tokens, tokens])], beta=1.0), value)
    y = net.linear(net.reshape(net.transpose(y, [0, 2, 1, 3]), [count, tokens, width]), width)
    y = net.transpose(net.reshape(y, [1, 4, 4, window, window, width]), [0, 1, 3, 2, 4, 5])
    x = net.binary("ADD", x, net.reshape(y, x.shape))
    x = net.binary("ADD", x, net.linear(net.op("GELU", [net.linear(net.layer_norm(x), 4 * width)]), width))
    corners = [net.index(x, slice(None), slice(i, None, 2), slice(j, None, 2)) for i in (0, 1) for j in (0, 1)]
    return net.output("y", net.linear(net.reduce("MEAN", net.concat(corners, -1), [1, 2], keep_dims=False), 10))


def rotary_attention():
    """A causal decoder block, with rotary positions and keys that two heads share."""
    net, tokens, width, depth = Layers(), 32, 64, 16
    x = net.gather_rows(net.weights([100, width]), net.input("tokens", [1, tokens], "int32"))

    def heads(count):
        return net.transpose(net.reshape(net.linear(x, count * depth), [1, tokens, count, depth]), [0, 2, 1, 3])

    def rotated(y):
        even, odd = net.unpack(net.reshape(y, [*y.shape[:3], depth // 2, 2]), 4)
        turned = net.reshape(net.pack([net.op("NEG", [odd]), even], 4), y.shape)
        return net.binary("ADD", *(net.binary("MUL", one, net.weights([tokens, depth])) for one in (y, turned)))

    def shared(y):
        shape = [1, 2, 2, tokens, depth]
        y = net.op("BROADCAST_TO", [net.reshape(y, [1, 2, 1, tokens, depth]), net.ints(shape)], shape, version=2)
        return net.reshape(y, [1, 4, tokens, depth])

    scores = net.binary("DIV", net.matmul(rotated(heads(4)), shared(rotated(heads(2))), adj_y=True), 4.0)
    scores = net.binary("ADD", scores, net.constant(np.triu(np.full([tokens] * 2, -1e4, "float32"), 1)))
    y = net.transpose(net.matmul(net.op("SOFTMAX", [scores], beta=1.0), shared(heads(2))), [0, 2, 1, 3])
    x = net.binary("ADD", x, net.linear(net.reshape(y, x.shape), width))
    x = net.binary("ADD", x, net.linear(net.op("GELU", [net.linear(net.layer_norm(x), 4 * width)]), width))
    return net.output("y", net.op("LOG_SOFTMAX", [net.linear(net.index(x, slice(None), -1), 100)]))


def detection_head():
    """Two scales of anchors, decoded to boxes."""
    net = Layers()
    x = net.convolve(net.input("x", [1, 32, 32, 3]), 32, stride=2, fused_activation_function="RELU6")
    boxes = []
    for _ in range(2):
        x = net.convolve(x, 32, stride=2, fused_activation_function="RELU6")
        side = x.shape[1]
        raw = net.transpose(net.reshape(net.convolve(x, 27, (1, 1)), [1, side, side, 3, 9]), [0, 3, 1, 2, 4])
        centre, size, scores = net.split(net.op("LOGISTIC", [raw]), 4, [2, 2, 5])
        centre = net.binary("ADD", net.binary("MUL", centre, 2.0), net.weights([1, 1, side, side, 2]))
        size = net.binary("MUL", net.op("SQUARE", [size]), net.weights([1, 3, 1, 1, 2]))
        left, top = net.unpack(net.binary("SUB", centre, size), 4)
        boxes.append(net.reshape(net.concat([net.pack([top, left], 4), size, scores], 4), [1, 3 * side * side, 9]))
    return net.output("y", net.concat(boxes, 1))


def pixel_shuffles():
    """PyTorch's order of channels, with a group norm and a mirrored border."""
    net = Layers()
    x = net.pad(net.input("x", [1, 12, 12, 3]), [[0, 0], [1, 1], [1, 1], [0, 0]], mode="SYMMETRIC")
    x = net.convolve(x, 32, padding="VALID")
    groups = net.reshape(x, [1, 12, 12, 4, 8])
    centred = net.binary("SUB", groups, net.reduce("MEAN", groups, [1, 2, 4]))
    variance = net.reduce("MEAN", net.op("SQUARE", [centred]), [1, 2, 4])
    x = net.reshape(net.binary("MUL", centred, net.op("RSQRT", [net.binary("ADD", variance, 1e-3)])), x.shape)
    for channels in (16, 3):
        _, rows, columns, _ = x.shape
        x = net.transpose(net.convolve(net.op("LEAKY_RELU", [x], alpha=0.2), channels * 4), [0, 3, 1, 2])
        x = net.transpose(net.reshape(x, [1, channels, 2, 2, rows, columns]), [0, 1, 4, 2, 5, 3])
        x = net.transpose(net.reshape(x, [1, channels, 2 * rows, 2 * columns]), [0, 2, 3, 1])
    return net.output("y", x)


def bidirectional_lstm():
    net, units = Layers(), 64
    x = net.input("x", [1, 6, 32])

    def run(sequence):
        states, cell = [], None
        for step in net.unpack(net.transpose(net.linear(sequence, 4 * units), [1, 0, 2]), 0):
            gates = net.binary("ADD", step, net.linear(states[-1], 4 * units)) if states else step
            enter, forget, update, leave = (
                net.index(gates, slice(None), slice(at, at + units)) for at in range(0, 4 * units, units)
            )
            new = net.binary("MUL", net.op("LOGISTIC", [enter]), net.op("TANH", [update]))
            cell = net.binary("ADD", new, net.binary("MUL", net.op("LOGISTIC", [forget]), cell)) if cell else new
            states.append(net.binary("MUL", net.op("LOGISTIC", [leave]), net.op("TANH", [cell])))
        return net.transpose(net.pack(states, 0), [1, 0, 2])

    def backwards(sequence):
        return net.op("REVERSE_V2", [sequence, net.ints([1])])

    return net.output("y", net.linear(net.concat([run(x), backwards(run(backwards(x)))], 2), 5))


def causal_convolutions():
    """Dilated and gated, as in WaveNet."""
    net = Layers()
    x = net.input("x", [1, 50, 32])
    for rate in (2, 4):
        signal, gate = net.split(net.dilated(x, 64, 3, rate, before=2 * rate), 2, [32, 32])
        x = net.binary(
            "ADD", x, net.linear(net.binary("MUL", net.op("TANH", [signal]), net.op("LOGISTIC", [gate])), 32)
        )
    return net.output("y", net.op("L2_NORMALIZATION", [net.linear(net.index(x, slice(None), -1), 16)]))


def audio_front_end():
    """Pre-emphasis, overlapping frames, a filter bank, and a keyword spotter."""
    net, frames, length, hop = Layers(), 24, 100, 40
    x = net.pad(net.input("x", [1, 1024]), [[0, 0], [1, 0]])
    earlier = net.binary("MUL", net.index(x, slice(None), slice(None, -1)), 0.97)
    x = net.binary("SUB", net.index(x, slice(None), slice(1, None)), earlier)
    x = net.binary("MUL", net.gather(x, hop * np.arange(frames)[:, None] + np.arange(length), 1), net.weights([length]))
    power = net.op(
        "ADD_N", [net.binary("POW", net.matmul(x, net.kernel([1, length, 48], length)), 2.0) for _ in range(3)]
    )
    x = net.reshape(net.op("LOG", [net.binary("ADD", power, 0.01)]), [1, frames, 48, 1])
    x = net.convolve(net.convolve(x, 16, stride=2, fused_activation_function="RELU"), 32, groups=None)
    x = net.convolve(x, 32, (1, 1), groups=2, fused_activation_function="RELU")
    return net.output("y", net.linear(net.reduce("REDUCE_MAX", x, [1, 2], keep_dims=False), 4))


def skipping_strides():
    """Convolutions with SAME padding whose last window ends before the input does, on one axis or on both."""
    net = Layers()
    x = net.convolve(net.input("x", [1, 32, 32, 4]), 8, (1, 3), stride=2)
    return net.output("y", net.convolve(net.convolve(x, 8, (3, 1), stride=2, groups=None), 8, (3, 3), stride=4))


def channels_first():
    """Every convolution between transposes of its own, as converters from ONNX leave it."""
    net = Layers()

    def windowed(layer, x):
        return net.transpose(layer(net.transpose(x, [0, 2, 3, 1])), [0, 3, 1, 2])

    def convolved(x):
        x = net.pad(x, [[0, 0], [0, 0], [1, 1], [1, 1]])
        x = windowed(lambda image: net.convolve(image, 16, padding="VALID"), x)
        return net.binary("MUL", x, net.weights([16, 1, 1]))

    x = net.pad(
        net.op("RELU", [convolved(net.input("x", [1, 3, 24, 24]))]), [[0, 0], [0, 0], [1, 1], [1, 1]], -math.inf
    )
    x = windowed(lambda image: net.pool("MAX_POOL_2D", image, 3, 2), x)
    for _ in range(2):
        x = net.op("RELU", [net.binary("ADD", x, convolved(net.op("RELU", [convolved(x)])))])
    return net.output("y", net.linear(net.reduce("MEAN", x, [2, 3], keep_dims=False), 10))


def shuffled(net, x, name=None):
    """A channel shuffle, whose rank 5 the GPU refuses."""
    batch, height, width, channels = x.shape
    y = net.transpose(net.reshape(x, [batch, height, width, 2, channels // 2]), [0, 1, 2, 4, 3])
    return net.reshape(y, x.shape, name=name)


def shuffle_net(**settings):
    net = Layers(**settings)
    x = net.op("TANH", [net.conv(net.input("x", [1, 4, 4, 3]), 8, name="stem")])
    return net.output("y", net.conv(shuffled(net, x), 4, name="head"))


NETWORKS = {
    build.__name__: build
    for build in (
        *(shifted_windows, rotary_attention, detection_head, pixel_shuffles),
        *(bidirectional_lstm, causal_convolutions, audio_front_end, channels_first),
    )
}
