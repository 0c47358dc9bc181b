"""The arithmetic of hash functions on 64-bit integers."""

from typing import Any

import torch
from litert_torch.backend import jax_bridge, lowerings

from .table import Call, replaces

aten = torch.ops.aten

_PRODUCT = "litepick::wide_product"
torch.library.define(_PRODUCT, "(Tensor x, Tensor y) -> Tensor")
torch.library.register_fake(_PRODUCT, lambda x, y: x.long() * y.long())
lowerings.lower(torch.ops.litepick.wide_product.default)(
    jax_bridge.wrap(lambda x, y: x.astype("int64") * y.astype("int64"))
)


@replaces(aten.mul, aten.mul_)
def wide_product(x: Any, y: Any, *, call: Call) -> Any:
    """x * y -> the product in 64 bits, where the model needs those. The converter always multiplies in 32 bits."""
    if not (call.keeps_int64 and call.meta["val"].dtype == torch.int64 and torch.is_tensor(x)):
        return NotImplemented
    product = torch.ops.litepick.wide_product(x.long(), y.long() if torch.is_tensor(y) else torch.tensor(y))
    return x.copy_(product) if call.op.overloadpacket is aten.mul_ else product


@replaces(aten.add, aten.sub, aten.remainder)
def wide_number_as_tensor(x: Any, y: Any, *others: Any, call: Call, **options: Any) -> Any:
    """x + n -> x + tensor(n), and likewise for x - n and x % n. The converter would cut a plain number to 32 bits."""
    if not (call.keeps_int64 and _is_int64(x) and isinstance(y, int) and abs(y) >= 2**31) or others:
        return NotImplemented
    return call.op.overloadpacket.Tensor(x, torch.tensor(y), **options)


@replaces(aten.__and__, aten.bitwise_and)
def low_bits_as_remainder(x: Any, mask: Any) -> Any:
    """x & (2 ** n - 1) -> x % 2 ** n"""
    if not (_is_int64(x) and isinstance(mask, int) and 0 < mask < 2**30 and mask & (mask + 1) == 0):
        return NotImplemented
    return torch.remainder(x, mask + 1)


@replaces(aten.__lshift__, aten.bitwise_left_shift)
def left_shift_as_product(x: Any, bits: Any, *, call: Call) -> Any:
    """x << n -> x * 2 ** n"""
    if not (_is_int64(x) and isinstance(bits, int) and bits < 63):
        return NotImplemented
    return wide_product(x, 2**bits, call=call) if call.keeps_int64 else x * 2**bits


@replaces(aten.__rshift__, aten.bitwise_right_shift)
def right_shift_as_division(x: Any, bits: Any) -> Any:
    """x >> n -> floor(x / 2 ** n)"""
    if not (_is_int64(x) and isinstance(bits, int) and bits < 31):
        return NotImplemented
    return torch.div(x, 2**bits, rounding_mode="floor")


@replaces(aten.__xor__, aten.bitwise_xor)
def exclusive_or_in_32_bits(x: Any, y: Any, *, call: Call) -> Any:
    """x ^ y -> int32(x) ^ int32(y), where the other integers are narrowed too. LiteRT has this op only for 32 bits."""
    if call.keeps_int64 or not _is_int64(x):
        return NotImplemented
    return (x.int() ^ (y if torch.is_tensor(y) else torch.tensor(y)).int()).long()


def _is_int64(value: Any) -> bool:
    return bool(torch.is_tensor(value) and value.dtype == torch.int64)
