"""The arithmetic of hash functions on 64-bit integers."""

import functools
from typing import Any

import numpy as np
import torch
from litert_torch.backend import jax_bridge, lowerings

from .table import SUBSTITUTES, Call, replaces

aten = torch.ops.aten

_PRODUCT = "litepick::wide_product"
torch.library.define(_PRODUCT, "(Tensor x, Tensor y) -> Tensor")
torch.library.register_fake(_PRODUCT, lambda x, y: x.long() * y.long())
lowerings.lower(torch.ops.litepick.wide_product.default)(
    jax_bridge.wrap(lambda x, y: x.astype("int64") * y.astype("int64"))
)
_product = torch.ops.litepick.wide_product
# What each bit of an int64 is worth. The highest one is the sign.
_BIT_VALUES = [*(2**bit for bit in range(63)), -(2**63)]
_WITHOUT_WRITING = {
    aten.add_: aten.add,
    aten.sub_: aten.sub,
    aten.mul_: aten.mul,
    aten.remainder_: aten.remainder,
    aten.floor_divide_: aten.floor_divide,
    aten.__iand__: aten.bitwise_and,
    aten.bitwise_and_: aten.bitwise_and,
    aten.__ior__: aten.bitwise_or,
    aten.bitwise_or_: aten.bitwise_or,
    aten.__ixor__: aten.bitwise_xor,
    aten.bitwise_xor_: aten.bitwise_xor,
    aten.__ilshift__: aten.bitwise_left_shift,
    aten.__irshift__: aten.bitwise_right_shift,
}


@replaces(aten.mul)
def wide_product(x: Any, y: Any, *, call: Call) -> Any:
    """x * y -> the product in 64 bits, where the model needs those. The converter always multiplies in 32 bits."""
    if not (call.keeps_int64 and call.meta["val"].dtype == torch.int64 and torch.is_tensor(x)):
        return NotImplemented
    return _product(x.long(), _as_int64(y))


@replaces(aten.matmul, aten.mm, aten.mv, aten.dot)
def wide_matrix_product(x: Any, y: Any, *, call: Call) -> Any:
    """x @ y -> sum(x * y), in 64 bits"""
    if not (call.keeps_int64 and _is_int64(x) and y.dim() <= 2):
        return NotImplemented
    return _product(x, y).sum(-1) if y.dim() == 1 else _product(x[..., None], y).sum(-2)


@replaces(aten.pow.Tensor_Scalar)
def wide_power(x: Any, exponent: Any, *, call: Call) -> Any:
    """x ** n -> x * x * ..., in 64 bits"""
    if not (call.keeps_int64 and _is_int64(x) and isinstance(exponent, int) and exponent > 0):
        return NotImplemented
    return functools.reduce(_product, [x] * exponent)


@replaces(aten.pow.Scalar, aten.pow.Tensor_Tensor)
def store_wide_powers(base: Any, exponents: Any, *, call: Call) -> Any:
    """31 ** arange(n) -> a constant with its values. The converter would compute them as floats."""
    base = call.constants.get("self") if torch.is_tensor(base) else base
    exponents = call.constants.get("exponent")
    if not (call.keeps_int64 and call.meta["val"].dtype == torch.int64) or base is None or exponents is None:
        return NotImplemented
    return torch.tensor(np.power(base, exponents, dtype=np.int64))


@replaces(aten.abs)
def wide_absolute_value(x: Any, *, call: Call) -> Any:
    """abs(x) -> max(x, -x), in 64 bits"""
    return torch.maximum(x, -x) if call.keeps_int64 and _is_int64(x) else NotImplemented


@replaces(aten.fmod.Scalar)
def wide_truncated_remainder(x: Any, divisor: Any, *, call: Call) -> Any:
    """fmod(x, n) -> x % (n with the sign of x), in 64 bits"""
    if not (call.keeps_int64 and _is_int64(x) and isinstance(divisor, int)):
        return NotImplemented
    return torch.remainder(x, torch.where(x < 0, _as_int64(-abs(divisor)), _as_int64(abs(divisor))))


@replaces(aten.add, aten.sub, aten.remainder)
def wide_number_as_tensor(x: Any, y: Any, *others: Any, call: Call, **options: Any) -> Any:
    """x + n -> x + tensor(n), and likewise for x - n and x % n. The converter would cut a plain number to 32 bits."""
    if not (call.keeps_int64 and _is_int64(x) and isinstance(y, int) and abs(y) >= 2**31) or others:
        return NotImplemented
    return call.op.overloadpacket.Tensor(x, _as_int64(y), **options)


@replaces(aten.__and__, aten.bitwise_and)
def low_bits_as_remainder(x: Any, mask: Any, *, call: Call) -> Any:
    """x & (2 ** n - 1) -> x % 2 ** n. In 64 bits, any other mask is applied to each bit."""
    if not _is_int64(x):
        return NotImplemented
    if isinstance(mask, int) and 0 < mask < 2**30 and mask & (mask + 1) == 0:
        return torch.remainder(x, mask + 1)
    return _bit_by_bit(torch.logical_and, x, mask) if call.keeps_int64 else NotImplemented


@replaces(aten.__or__, aten.bitwise_or)
def inclusive_or_in_64_bits(x: Any, y: Any, *, call: Call) -> Any:
    """x | y -> sum((bits of x or bits of y) * their values)"""
    return _bit_by_bit(torch.logical_or, x, y) if call.keeps_int64 and _is_int64(x) else NotImplemented


@replaces(aten.__lshift__, aten.bitwise_left_shift)
def left_shift_as_product(x: Any, bits: Any, *, call: Call) -> Any:
    """x << n -> x * 2 ** n"""
    if not (_is_int64(x) and isinstance(bits, int) and bits < 63):
        return NotImplemented
    return wide_product(x, 2**bits, call=call) if call.keeps_int64 else x * 2**bits


@replaces(aten.__rshift__, aten.bitwise_right_shift)
def right_shift_as_division(x: Any, bits: Any, *, call: Call) -> Any:
    """x >> n -> floor(x / 2 ** n)"""
    is_wide = call.meta.get("reads_product")
    if not (_is_int64(x) and isinstance(bits, int) and 0 <= bits < (64 if is_wide else 31)):
        return NotImplemented
    return _shifted_right(x, bits) if is_wide else torch.div(x, 2**bits, rounding_mode="floor")


@replaces(aten.floor_divide, aten.div.Tensor_mode, aten.div.Scalar_mode)
def division_as_product(x: Any, divisor: Any, *, call: Call, rounding_mode: str | None = "floor") -> Any:
    """x // (odd * 2 ** n) -> (y - y % odd) * (the inverse of odd, modulo 2 ** 64), where y = x >> n

    LiteRT divides only in 32 bits.
    """
    if not (call.meta.get("reads_product") and _is_int64(x) and rounding_mode):
        return NotImplemented
    if (stored := call.constants.get("other")) is not None and stored.size == 1 and stored.ndim <= x.dim():
        divisor = stored.item()
    if not isinstance(divisor, int) or divisor <= 0:
        raise NotImplementedError("the product may overflow 32 bits, and can then be divided only by a positive number")
    if rounding_mode == "trunc":
        x = x + _product((x < 0).long(), torch.tensor(divisor - 1))
    bits = (divisor & -divisor).bit_length() - 1
    x, odd = _shifted_right(x, bits), divisor >> bits
    if odd == 1:
        return x
    return _product(x - torch.remainder(x, torch.tensor(odd)), _as_int64(pow(odd, -1, 2**64)))


@replaces(aten.__xor__, aten.bitwise_xor)
def exclusive_or(x: Any, y: Any, *, call: Call) -> Any:
    """x ^ y -> int32(x) ^ int32(y), or bit by bit if the model needs 64 bits. LiteRT has this op only for 32 bits."""
    if not _is_int64(x):
        return NotImplemented
    if call.keeps_int64:
        return _bit_by_bit(torch.ne, x, y)
    return (x.int() ^ _as_int64(y).int()).long()


@replaces(*_WITHOUT_WRITING)
def write_the_result(x: Any, y: Any, *others: Any, call: Call, **options: Any) -> Any:
    """x ^= y -> x.copy_(x ^ y) with the substitute for that op, and likewise for the other ops of this module"""
    if not _is_int64(x):
        return NotImplemented
    op = _WITHOUT_WRITING[call.op.overloadpacket]
    result = SUBSTITUTES[op, False](x, y, *others, call=call, **options)
    return result if result is NotImplemented or result is x else x.copy_(result)


def _as_int64(value: Any) -> Any:
    """Returns an int64 tensor. A number from 2 ** 63 up wraps around, as it does in PyTorch."""
    return value.long() if torch.is_tensor(value) else torch.tensor((value + 2**63) % 2**64 - 2**63)


def _bits(x: Any) -> Any:
    """Returns a table of bools with a row of 64 bits for each number, the lowest bit first."""
    # Multiplying moves a bit to the top, where it is the sign.
    return _product(x.reshape(-1, 1), torch.tensor(_BIT_VALUES[::-1])) < 0


def _sum_of_bits(bits: Any, values: list[int], shape: Any) -> Any:
    return _product(bits.long(), torch.tensor(values)).sum(1).reshape(shape)


def _bit_by_bit(combine: Any, x: Any, y: Any) -> Any:
    y = _as_int64(y)
    shape = torch.broadcast_shapes(x.shape, y.shape)
    return _sum_of_bits(combine(_bits(x.expand(shape)), _bits(y.expand(shape))), _BIT_VALUES, shape)


def _shifted_right(x: Any, bits: int) -> Any:
    return _sum_of_bits(_bits(x), [value >> bits for value in _BIT_VALUES], x.shape) if bits else x


def _is_int64(value: Any) -> bool:
    return bool(torch.is_tensor(value) and value.dtype == torch.int64)
