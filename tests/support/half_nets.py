"""Seeded models whose sums are hard for fp16. Each function returns a model, and a function that draws its input."""

import numpy as np

from litepick.variants.quantize.half_arithmetic import write_half_arithmetic_copy
from tests.support.entry_points import gate_of
from tests.support.nets import Layers
from tests.support.sources import source_folder


def _dense(net, x, kernel):
    kernel = np.float32(kernel)
    inputs = [x, net.constant(kernel), net.constant(np.zeros(len(kernel), "float32"))]
    return net.op("FULLY_CONNECTED", inputs, [x.shape[0], len(kernel)])


def _near(centre, spread):
    """Rows whose values all lie near one level, which changes a little from row to row."""
    return lambda random, shape: centre + spread * (random.normal() + random.normal(size=shape))


def _normal(random, shape):
    return random.normal(size=shape)


def positive_sum(terms, batch=1):
    """The terms all have one sign, so the sum grows until it cannot take them in."""
    net = Layers(seed=terms)
    kernel = net.random.uniform(0.5, 1.5, [8, terms])
    return net.output("y", _dense(net, net.input("x", [batch, terms]), kernel)), _near(1, 0.05)


def positive_sums(terms):
    """A batch gets other kernels than a single row does."""
    return positive_sum(terms, batch=6)


def offset_inputs(offset):
    """The weights add up to zero, so an offset on the inputs changes only the partial sums."""
    net = Layers(seed=offset)
    kernel = np.float32(np.float16(net.random.normal(0, 1 / 32, [16, 512])))
    kernel = np.concatenate([np.abs(kernel), -np.abs(kernel)], axis=1)
    return net.output("y", _dense(net, net.input("x", [1, 1024]), kernel)), _near(offset, 1)


def alternating_signs(offset):
    """Added in order, the terms cancel at once. A kernel that keeps two or four partial sums makes them large."""
    net = Layers(seed=offset)
    kernel = np.repeat(np.float16(net.random.uniform(0, 1 / 16, [16, 512])), 2, axis=1) * np.tile([1, -1], 512)
    return net.output("y", _dense(net, net.input("x", [1, 1024]), kernel)), _near(offset, 1)


def overflowing_sum(peak):
    """The partial sums climb to `peak` and fall back, and no tensor holds a large value."""
    net = Layers()
    kernel = np.tile(np.repeat([1, -1], 4) * peak / 400, [8, 1])
    return net.output("y", _dense(net, net.input("x", [6, 8]), kernel)), _near(100, 5)


def tiny_weights(exponent):
    """ARM treats weights and products under 2 ** -14 as zero."""
    net = Layers(seed=exponent)
    kernel = net.random.normal(0, 2.0**-exponent, [16, 64])
    return net.output("y", _dense(net, net.input("x", [1, 64]), kernel)), _near(0, 100)


def average_pool(side):
    net = Layers()
    pooled = net.pool("AVERAGE_POOL_2D", net.input("x", [1, side, side, 8]), side, side)
    return net.output("y", net.reshape(pooled, [1, 8])), _near(1, 0.1)


def spatial_mean(side):
    net = Layers()
    return net.output("y", net.reduce("MEAN", net.input("x", [1, side, side, 8]), [1, 2], False)), _near(1, 0.1)


def attention(tokens):
    """A flat softmax, and a product of two activations whose terms all have one sign."""
    net = Layers(seed=tokens)
    x = net.input("x", [1, tokens, 8])
    scores = net.matmul(net.constant(np.float32(net.random.normal(0, 0.3, [1, 4, 8]))), x, adj_y=True)
    return net.output("y", net.matmul(net.op("SOFTMAX", [scores], beta=1.0), x)), _near(1, 0.1)


def wide_convolution(channels):
    net = Layers(seed=channels)
    kernel = net.constant(np.float32(net.random.uniform(0, 0.02, [8, 3, 3, channels])))
    inputs = [net.input("x", [1, 4, 4, channels]), kernel, net.constant(np.zeros(8, "float32"))]
    return net.output("y", net.op("CONV_2D", inputs, [1, 2, 2, 8], padding="VALID", stride_w=1, stride_h=1)), _near(
        1, 0.03
    )


def small_cnn(depth):
    """An ordinary classifier with depthwise convolutions, which fp16 should suit."""
    net = Layers(seed=depth)
    x = net.convolve(net.input("x", [1, 12, 12, 3]), 16, stride=2, fused_activation_function="RELU")
    for _ in range(depth):
        x = net.convolve(x, 16, groups=None, fused_activation_function="RELU6")
        x = net.binary("ADD", x, net.convolve(x, 16, (1, 1)))
    logits = net.linear(net.reduce("MEAN", x, [1, 2], False), 10, keep=False)
    return net.output("y", logits), _near(0, 1)


def transformer_block(width):
    net = Layers(seed=width)
    x = net.input("x", [1, 8, width])
    normed = net.layer_norm(x)
    scores = net.binary(
        "MUL", net.matmul(net.linear(normed, width), net.linear(normed, width), adj_y=True), width**-0.5
    )
    x = net.binary("ADD", x, net.matmul(net.op("SOFTMAX", [scores], beta=1.0), net.linear(normed, width)))
    return net.output("y", net.linear(net.op("TANH", [net.linear(net.layer_norm(x), width)]), width)), _normal


def one_op(op):
    """The inputs vary so little that the error of the op's approximation shows."""
    net = Layers()
    result = net.op(op, [net.input("x", [1, 64])], **({"approximate": False} if op == "GELU" else {}))
    return net.output("y", result), _near(3, 0.02)


def file_and_gate(folder, net, draw, role="features"):
    """Returns the model as a file that asks for fp16, and a gate over 32 rows."""
    random = np.random.default_rng(0)
    rows = [{"x": np.float32(draw(random, net.inputs["x"].shape))} for _ in range(64)]
    source = source_folder(folder / "source", net.build(), rows, generated=True, role=role)
    write_half_arithmetic_copy(source.model, file := folder / "half.tflite")
    return file, gate_of(source)
