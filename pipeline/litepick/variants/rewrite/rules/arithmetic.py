"""Writes float ops that a delegate lacks in terms of ops that it has.

Delegates may compute in fp16, so no rule here makes an intermediate value larger than those that the op itself handles.
"""

from litepick.tflite.tensor import Tensor, constant_of_numbers
from litepick.variants.rewrite.builder import Builder
from litepick.variants.rewrite.constants import derived, scalar
from litepick.variants.rewrite.matching import require
from litepick.variants.rewrite.permutations import with_size
from litepick.variants.rewrite.rules.registry import cures
from litepick.variants.rewrite.working_graph import WorkingNode

_RECTIFIERS = ("RELU", "RELU6", "RELU_N1_TO_1")
_MIN_NORMAL_FP16 = 2**-14  # below this, fp16 loses precision or is flushed to zero
_L2_EPSILON = 1e-6  # the smallest norm that LiteRT's kernel divides by
_MAX_DIVISORS = 2**16  # their reciprocals are computed one by one, in every trial


@cures("AVERAGE_POOL_2D MAX_POOL_2D TRANSPOSE_CONV")
def separate_activation(builder: Builder, node: WorkingNode) -> Tensor:
    """op(x, activation=relu) -> relu(op(x))"""
    require(node.activation in _RECTIFIERS, "it has no fused rectifier")
    require(node.output.dtype == "float32", "it is not a float32 node")
    plain = builder.like(node, node.inputs, node.output.shape, fused_activation_function="NONE")
    return builder.op(node.activation, [plain])


@cures("ADD MUL")
def constant_last(builder: Builder, node: WorkingNode) -> Tensor:
    """c + x -> x + c, and c * x -> x * c"""
    first, second = node.inputs
    require(builder.stored(first) and not builder.stored(second), "it has no constant before a computed operand")
    return builder.like(node, [second, first], node.output.shape)


@cures("ADD_N")
def add_in_pairs(builder: Builder, node: WorkingNode) -> Tensor:
    """add_n(x, y, z) -> (x + y) + z"""
    total, *others = _float_inputs(node)
    for x in others:
        total = builder.op("ADD", [total, x])
    return total


@cures("SUB")
def subtract_by_adding(builder: Builder, node: WorkingNode) -> Tensor:
    """x - y -> x + (-y), or (-y) + x if x is a constant"""
    x, y = _float_inputs(node)
    inputs = [_negated(builder, y), x] if builder.stored(x) else [x, _negated(builder, y)]
    return builder.op("ADD", inputs, fused_activation_function=node.activation)


@cures("NEG")
def negate_by_multiplying(builder: Builder, node: WorkingNode) -> Tensor:
    """-x -> x * -1"""
    (x,) = _float_inputs(node)
    return _negated(builder, x)


@cures("SQUARE")
def square_by_multiplying(builder: Builder, node: WorkingNode) -> Tensor:
    """square(x) -> x * x"""
    (x,) = _float_inputs(node)
    return builder.op("MUL", [x, x])


@cures("SQUARED_DIFFERENCE")
def square_the_difference(builder: Builder, node: WorkingNode) -> Tensor:
    """squared_difference(x, y) -> (x - y) * (x - y)"""
    difference = builder.op("SUB", _float_inputs(node))
    return builder.op("MUL", [difference, difference])


@cures("DIV")
def divide_by_multiplying(builder: Builder, node: WorkingNode) -> Tensor:
    """x / c -> x * (1 / c)"""
    x, divisor = _float_inputs(node)
    require(divisor.size <= _MAX_DIVISORS, "the divisor has too many values")
    values = builder.floats(divisor)
    fits_fp16 = all(_MIN_NORMAL_FP16 <= abs(value) <= 1 / _MIN_NORMAL_FP16 for value in values)
    require(fits_fp16, "the divisor or its reciprocal would not fit fp16")
    reciprocal = constant_of_numbers((1 / value for value in values), divisor.shape, "float32")
    return builder.op("MUL", [x, reciprocal], fused_activation_function=node.activation)


@cures("POW")
def power_by_multiplying(builder: Builder, node: WorkingNode) -> Tensor:
    """x ** 3 -> x * x * x, and likewise for 2 and 4; x ** 0.5 -> sqrt(x); x ** -0.5 -> rsqrt(x)"""
    x, exponent = _float_inputs(node)
    power = builder.single_float(exponent)
    require(power in (-0.5, 0.5, 2, 3, 4), "the exponent is not -0.5, 0.5, 2, 3 or 4")
    if power in (-0.5, 0.5):
        return builder.op("SQRT" if power > 0 else "RSQRT", [x])
    square = builder.op("MUL", [x, x])
    return square if power == 2 else builder.op("MUL", [square, x if power == 3 else square])


@cures("MAXIMUM")
def maximum_as_relu(builder: Builder, node: WorkingNode) -> Tensor:
    """max(x, 0) -> relu(x)"""
    x, bound = sorted(_float_inputs(node), key=lambda operand: builder.stored(operand) is not None)
    require(builder.single_float(bound) == 0, "the constant operand is not 0")
    return builder.op("RELU", [x])


@cures("RELU_0_TO_1")
def clip_with_rectifiers(builder: Builder, node: WorkingNode) -> Tensor:
    """clip(x, 0, 1) -> relu(clip(x, -1, 1))"""
    return builder.op("RELU", [builder.op("RELU_N1_TO_1", _float_inputs(node))])


@cures("ABS LEAKY_RELU PRELU")
def slope_with_rectifiers(builder: Builder, node: WorkingNode) -> Tensor:
    """leaky_relu(x, slope) -> relu(x) - slope * relu(-x), where the slope of ABS is -1"""
    x = _float_inputs(node)[0]
    slope = node.input(1) or scalar(node.options["alpha"] if node.op == "LEAKY_RELU" else -1)
    below_zero = builder.op("MUL", [x, scalar(-1)], fused_activation_function="RELU")
    return builder.op("ADD", [builder.op("RELU", [x]), builder.op("MUL", [below_zero, _negated(builder, slope)])])


@cures("SOFTMAX")
def scale_before_softmax(builder: Builder, node: WorkingNode) -> Tensor:
    """softmax(x, beta) -> softmax(x * beta, 1)"""
    beta = node.options["beta"]
    # With a larger beta the product could overflow fp16. The kernel avoids that by subtracting the maximum first.
    require(0 < beta < 1, "its beta is not between 0 and 1")
    scaled = builder.op("MUL", [*_float_inputs(node), scalar(beta)])
    return builder.like(node, [scaled], node.output.shape, beta=1.0)


@cures("LOG_SOFTMAX")
def expand_log_softmax(builder: Builder, node: WorkingNode) -> Tensor:
    """log_softmax(x) -> s - log(sum(exp(s))), where s = x - max(x)"""
    (x,) = _float_inputs(node)
    shifted = builder.op("SUB", [x, _reduce_last_axis(builder, "REDUCE_MAX", x)])
    total = _reduce_last_axis(builder, "SUM", builder.op("EXP", [shifted]))
    return builder.op("SUB", [shifted, builder.op("LOG", [total])])


@cures("L2_NORMALIZATION")
def expand_l2_normalization(builder: Builder, node: WorkingNode) -> Tensor:
    """l2_normalize(x) -> s / sqrt(sum(s * s)), where s = x / max(abs(x))

    Dividing by the largest value first keeps the squares from overflowing or vanishing in fp16.
    """
    (x,) = _float_inputs(node)
    require(node.activation == "NONE", "it has a fused activation")
    largest = _reduce_last_axis(builder, "REDUCE_MAX", builder.op("ABS", [x]))
    scaled = builder.op("DIV", [x, builder.op("MAXIMUM", [largest, scalar(_MIN_NORMAL_FP16)])])
    norm = builder.op("SQRT", [_reduce_last_axis(builder, "SUM", builder.op("SQUARE", [scaled]))])
    # If x was divided by its largest value, the norm is at least 1 and this bound has no effect. Otherwise x was
    # divided by `_MIN_NORMAL_FP16`, and this is the kernel's own bound on the same scale.
    return builder.op("DIV", [scaled, builder.op("MAXIMUM", [norm, scalar(_L2_EPSILON / _MIN_NORMAL_FP16)])])


def _float_inputs(node: WorkingNode) -> list[Tensor]:
    require(all(x.dtype == "float32" for x in (*node.inputs, *node.outputs)), "it is not a float32 node")
    return list(node.inputs)


def _negated(builder: Builder, x: Tensor) -> Tensor:
    if stored := builder.stored(x):
        require(stored.dtype.startswith("float") and not stored.quantization, "the constant operand is quantized")
        return derived(stored, x.shape, lambda values: -values, dtype="float32")
    return builder.op("MUL", [x, scalar(-1)])


def _reduce_last_axis(builder: Builder, op: str, x: Tensor) -> Tensor:
    """Reduces the last axis with `op`, and keeps that axis with a size of 1.

    The values that are summed here are at most 1 each, so their sum fits fp16 if their number does.
    """
    require(x.rank, "the input is a single number")
    require(x.shape[-1] <= 1 / _MIN_NORMAL_FP16, "the last axis is so long that a sum along it could overflow fp16")
    last = x.rank - 1
    return builder.op(op, [x, constant_of_numbers([last])], with_size(x.shape, last, 1), keep_dims=True)
