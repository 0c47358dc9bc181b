"""Float ops that a delegate lacks, in terms of those that it has. No value on the way grows past the op's own."""

from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.builder import Builder
from litepick.variants.rewrite.constants import constant, derived, scalar
from litepick.variants.rewrite.draft import NoMatch, Step, require
from litepick.variants.rewrite.permutations import with_size
from litepick.variants.rewrite.rules.registry import cures

_RECTIFIERS = ("RELU", "RELU6", "RELU_N1_TO_1")
_SMALLEST_HALF = 2**-14  # below it, fp16 loses precision or is flushed to zero
_L2_EPSILON = 1e-6  # the least norm that LiteRT's kernel divides by
_MAX_VALUES = 2**16


@cures("AVERAGE_POOL_2D MAX_POOL_2D TRANSPOSE_CONV")
def separate_activation(b: Builder, node: Step) -> Tensor:
    require(node.activation in _RECTIFIERS and node.output.dtype == "float32")
    return b.op(node.activation, [b.like(node, node.inputs, node.output.shape, fused_activation_function="NONE")])


@cures("ADD MUL")
def constant_last(b: Builder, node: Step) -> Tensor:
    require(b.stored(node.input()) and not b.stored(node.input(1)))
    return b.like(node, node.inputs[::-1], node.output.shape)


@cures("ADD_N")
def add_in_pairs(b: Builder, node: Step) -> Tensor:
    total, *rest = _floats(node)
    for x in rest:
        total = b.op("ADD", [total, x])
    return total


@cures("SUB")
def subtract_by_adding(b: Builder, node: Step) -> Tensor:
    x, y = _floats(node)
    inputs = [_negated(b, y), x] if b.stored(x) else [x, _negated(b, y)]
    return b.op("ADD", inputs, fused_activation_function=node.activation)


@cures("NEG")
def negate_by_multiplying(b: Builder, node: Step) -> Tensor:
    return _negated(b, *_floats(node))


@cures("SQUARE")
def square_by_multiplying(b: Builder, node: Step) -> Tensor:
    return b.op("MUL", _floats(node) * 2)


@cures("SQUARED_DIFFERENCE")
def square_the_difference(b: Builder, node: Step) -> Tensor:
    return b.op("MUL", [b.op("SUB", _floats(node))] * 2)


@cures("DIV")
def divide_by_multiplying(b: Builder, node: Step) -> Tensor:
    x, divisor = _floats(node)
    require(divisor.size <= _MAX_VALUES)
    divisors = b.numbers(divisor)
    require(all(_SMALLEST_HALF <= abs(one) <= 1 / _SMALLEST_HALF for one in divisors))
    reciprocal = constant((1 / one for one in divisors), divisor.shape, "float32")
    return b.op("MUL", [x, reciprocal], fused_activation_function=node.activation)


@cures("POW")
def power_by_multiplying(b: Builder, node: Step) -> Tensor | None:
    x, exponent = _floats(node)
    if (power := b.number(exponent)) in (0.5, -0.5):
        return b.op("SQRT" if power > 0 else "RSQRT", [x])
    square = b.op("MUL", [x, x])
    return b.op("MUL", [square, x if power == 3 else square]) if power in (3, 4) else square if power == 2 else None


@cures("MAXIMUM")
def maximum_as_relu(b: Builder, node: Step) -> Tensor | None:
    x, bound = sorted(_floats(node), key=lambda one: b.stored(one) is not None)
    return b.op("RELU", [x]) if b.number(bound) == 0 else None


@cures("RELU_0_TO_1")
def clip_with_rectifiers(b: Builder, node: Step) -> Tensor:
    return b.op("RELU", [b.op("RELU_N1_TO_1", _floats(node))])


@cures("ABS LEAKY_RELU PRELU")
def slope_with_rectifiers(b: Builder, node: Step) -> Tensor:
    """relu(x) - slope * relu(-x)."""
    x, *given = _floats(node)
    slope = given[0] if given else scalar(node.options.get("alpha", -1))
    below = b.op("MUL", [x, scalar(-1)], fused_activation_function="RELU")
    return b.op("ADD", [b.op("RELU", [x]), b.op("MUL", [below, _negated(b, slope)])])


@cures("SOFTMAX")
def scale_before_softmax(b: Builder, node: Step) -> Tensor:
    beta = node.options["beta"]
    require(0 < beta < 1)  # a larger one could overflow fp16, where the kernel subtracts the maximum first
    return b.like(node, [b.op("MUL", [*_floats(node), scalar(beta)])], node.output.shape, beta=1.0)


@cures("LOG_SOFTMAX")
def expand_log_softmax(b: Builder, node: Step) -> Tensor:
    (x,) = _floats(node)
    shifted = b.op("SUB", [x, _over_the_last_axis(b, "REDUCE_MAX", x)])
    return b.op("SUB", [shifted, b.op("LOG", [_over_the_last_axis(b, "SUM", b.op("EXP", [shifted]))])])


@cures("L2_NORMALIZATION")
def expand_l2_normalization(b: Builder, node: Step) -> Tensor:
    """Divides by the largest value first, so that the squares neither overflow nor vanish in fp16."""
    (x,) = _floats(node)
    require(node.activation == "NONE")
    largest = _over_the_last_axis(b, "REDUCE_MAX", b.op("ABS", [x]))
    scaled = b.op("DIV", [x, b.op("MAXIMUM", [largest, scalar(_SMALLEST_HALF)])])
    norm = b.op("SQRT", [_over_the_last_axis(b, "SUM", b.op("SQUARE", [scaled]))])
    # Unless the divisor was the smallest one, the norm is at least 1, and this bound is as idle as the kernel's.
    return b.op("DIV", [scaled, b.op("MAXIMUM", [norm, scalar(_L2_EPSILON / _SMALLEST_HALF)])])


def _floats(node: Step) -> list[Tensor]:
    require(all(x.dtype == "float32" for x in (*node.inputs, *node.outputs)))
    return list(node.inputs)


def _negated(b: Builder, x: Tensor) -> Tensor:
    if stored := b.stored(x):
        require(not stored.quantization)
        return derived(stored, x.shape, lambda values: -values, dtype="float32")
    return b.op("MUL", [x, scalar(-1)])


def _over_the_last_axis(b: Builder, op: str, x: Tensor) -> Tensor:
    """What is summed here is at most 1 each, so the sum fits fp16 if the axis's length does."""
    if not x.rank or x.shape[-1] > 1 / _SMALLEST_HALF:
        raise NoMatch
    return b.op(op, [x, constant([x.rank - 1])], with_size(x.shape, x.rank - 1, 1), keep_dims=True)
