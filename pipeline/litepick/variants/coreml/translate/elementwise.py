"""Arithmetic, comparisons and activations."""

import functools
import math
import operator

import numpy as np

from litepick.variants.coreml.library import mb
from litepick.variants.coreml.translate.op import Op, Translation
from litepick.variants.coreml.translate.values import Value, binary, channels_first, select, unary

# Core ML adds an epsilon before some functions, and takes 0 to mean 1e-6. The smallest float32 stands in for 0.
NO_EPSILON = float(np.finfo(np.float32).tiny)

_UNARY = {
    **{name.upper(): name for name in ("abs", "ceil", "cos", "exp", "floor", "log", "round", "sign", "sin", "sqrt")},
    **{name.upper(): name for name in ("tanh", "relu", "relu6", "logical_not")},
    **{f"Flex{name.title()}": name for name in ("acos", "asin", "atan", "atanh", "cosh", "erf", "sinh", "tan")},
    "LOGISTIC": "sigmoid",
}
_BINARY = {
    **{name.upper(): name for name in ("add", "sub", "mul", "floor_div", "maximum", "minimum")},
    **{name.upper(): name for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")},
    **{f"STABLEHLO_{name.upper()}": name for name in ("add", "maximum", "minimum")},
    "STABLEHLO_MULTIPLY": "mul",
}


def clip(x: Value, low: float, high: float) -> Value:
    return unary("clip", x, alpha=float(low), beta=float(high))


def fake_quantize(x: Value, scale: float, lowest: float, highest: float) -> Value:
    """Rounds to a multiple of `scale`, from `lowest` to `highest` times it."""
    return clip(unary("floor", x / scale + 0.5), lowest, highest) * scale


def _fake_quant(op: Op, x: Value) -> Value:
    steps = 2 ** op["num_bits"] - 1
    scale = (op["max"] - op["min"]) / steps
    zero_point = np.clip(math.floor(0.5 - op["min"] / scale), 0, steps)
    return fake_quantize(x, scale, -zero_point, steps - zero_point)


def _divide(op: Op, x: Value, y: Value) -> Value:
    if x.dtype == "fp32":
        return x / y
    # Integers are rounded towards zero.
    return binary("floor_div", unary("abs", x), unary("abs", y)) * unary("sign", x) * unary("sign", y)


def _power(op: Op, x: Value, y: Value) -> Value:
    if y.data is not None and y.size > 1:
        # coremltools writes a constant exponent into a neural network only if it is one number. Adding a zero that is
        # computed from x makes the exponent a variable.
        y = y + binary("minimum", unary("abs", x), 0)
    return binary("pow", x, y)


def _square(x: Value) -> Value:
    return x.map(lambda var: mb.mul(x=var, y=var))


def _atan2(op: Op, y: Value, x: Value) -> Value:
    half_turn = select(binary("less", y, 0), -math.pi, math.pi)
    angle = unary("atan", y / x)
    angle = select(binary("less", x, 0), angle + half_turn, angle)
    return select(binary("equal", x, 0), unary("sign", y) * (math.pi / 2), angle)


def _prelu(op: Op, x: Value, slopes: Value) -> Value:
    if x.rank == 4 and slopes.data is not None and slopes.size == x.shape[-1] and slopes.shape[-1:] == x.shape[-1:]:
        order = channels_first(4)
        return Value.of(mb.prelu(x=x.var(order), alpha=slopes.data.ravel()), order)
    return unary("relu", x) + binary("minimum", x, 0) * slopes


def _select_rows(op: Op, condition: Value, a: Value, b: Value) -> Value:
    """Translates SELECT, which, unlike SELECT_V2, lines a vector of conditions up with the first axis."""
    return select(condition.reshape(condition.shape + (1,) * (a.rank - condition.rank)), a, b)


OPS: dict[str, Translation] = {
    **{op: lambda _, x, name=name: unary(name, x) for op, name in _UNARY.items()},
    **{op: lambda _, x, y, name=name: binary(name, x.numeric, y.numeric) for op, name in _BINARY.items()},
    **dict.fromkeys(["CAST", "DENSIFY", "DEQUANTIZE", "QUANTIZE"], lambda _, x: x),
    "ADD_N": lambda _, *terms: functools.reduce(operator.add, terms),
    "ATAN2": _atan2,
    "DIV": _divide,
    "ELU": lambda _, x: unary("elu", x, alpha=1.0),
    "FAKE_QUANT": _fake_quant,
    # Apple does not say which sign its own remainder takes.
    "FLOOR_MOD": lambda _, x, y: x - binary("floor_div", x, y) * y,
    "GELU": lambda op, x: unary("gelu", x, mode="TANH_APPROXIMATION" if op["approximate"] else "EXACT"),
    "HARD_SWISH": lambda _, x: x.map(lambda var: mb.mul(x=var, y=mb.sigmoid_hard(x=var, alpha=1 / 6, beta=0.5))),
    "LEAKY_RELU": lambda op, x: unary("leaky_relu", x, alpha=op["alpha"]),
    "LOGICAL_AND": lambda _, x, y: binary("logical_and", x, y),
    "LOGICAL_OR": lambda _, x, y: binary("logical_or", x, y),
    "NEG": lambda _, x: x * -1,
    "POW": _power,
    "PRELU": _prelu,
    "RELU_0_TO_1": lambda _, x: clip(x, 0, 1),
    "RELU_N1_TO_1": lambda _, x: clip(x, -1, 1),
    "RIGHT_SHIFT": lambda _, x, bits: binary("floor_div", x, 2 ** bits.array()),
    "RSQRT": lambda _, x: unary("rsqrt", x, epsilon=NO_EPSILON),
    "SELECT": _select_rows,
    "SELECT_V2": lambda _, condition, a, b: select(condition, a, b),
    "SQUARE": lambda _, x: _square(x),
    "SQUARED_DIFFERENCE": lambda _, x, y: _square(x - y),
}
