"""Complex tensors as pairs of real ones, since no delegate takes a complex tensor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from ..graphs import call_before, store, stored_value
from .table import Call, replaces

aten = torch.ops.aten


@dataclass
class Complex:
    """Stands for a complex tensor while the model is traced. An operand's parts may also be plain numbers."""

    real: Any
    imag: Any

    def map(self, function: Callable[[Tensor], Tensor]) -> "Complex":
        return Complex(function(self.real), function(self.imag))


def split_complex_constants(module: GraphModule) -> None:
    """Replaces each complex weight with `complex(its real part, its imaginary part)`."""
    weights = {node: stored_value(module, node) for node in module.graph.find_nodes(op="get_attr")}
    for node, stored in weights.items():
        if torch.is_tensor(stored) and stored.is_complex():
            # The converter would fail on the weight even if no node read it.
            owner, _, name = node.target.rpartition(".")
            setattr(module.get_submodule(owner), name, None)
            parts = [store(module, node, part.float()) for part in (stored.real, stored.imag)]
            joined = call_before(node, aten.complex.default, *parts)
            joined.meta["val"] = stored
            node.replace_all_uses_with(joined)
            module.graph.erase_node(node)


def as_complex(value: Any) -> Complex:
    if isinstance(value, Complex):
        return value
    return Complex(value, torch.zeros_like(value)) if torch.is_tensor(value) else Complex(value.real, value.imag)


def _is_real(value: Any) -> bool:
    return not isinstance(value, Complex | complex)


def _product(multiply: Callable[[Any, Any], Tensor], left: Any, right: Any) -> Complex:
    if _is_real(left):
        return as_complex(right).map(lambda part: multiply(left, part))
    if _is_real(right):
        return as_complex(left).map(lambda part: multiply(part, right))
    return Complex(
        multiply(left.real, right.real) - multiply(left.imag, right.imag),
        multiply(left.real, right.imag) + multiply(left.imag, right.real),
    )


@replaces(aten.complex, on_complex=True)
def from_parts(real: Tensor, imag: Tensor) -> Complex:
    """complex(a, b) -> a + bi"""
    return Complex(*torch.broadcast_tensors(real, imag)).map(torch.clone)


@replaces(aten.zeros, on_complex=True)
def zeros(shape: list[int], **_: Any) -> Complex:
    """zeros(complex64) -> zeros + zeros i"""
    return Complex(torch.zeros(shape), torch.zeros(shape))


@replaces(aten.copy_, on_complex=True)
def assign_each_part(target: Any, value: Any, *_: Any) -> Any:
    """z[...] = a + bi -> real(z)[...] = a, and imag(z)[...] = b"""
    if not isinstance(target, Complex):
        return NotImplemented
    value = as_complex(value)
    return Complex(target.real.copy_(value.real), target.imag.copy_(value.imag))


@replaces(aten.polar, on_complex=True)
def from_polar(magnitude: Tensor, angle: Tensor) -> Complex:
    """polar(r, t) -> r cos t + (r sin t)i"""
    return Complex(magnitude * angle.cos(), magnitude * angle.sin())


@replaces(aten.view_as_complex, on_complex=True)
def from_last_axis(pairs: Tensor) -> Complex:
    """view_as_complex(x) -> x[..., 0] + x[..., 1]i"""
    return Complex(pairs[..., 0], pairs[..., 1])


@replaces(aten.view_as_real, on_complex=True)
def to_last_axis(z: Complex) -> Tensor:
    """view_as_real(a + bi) -> stack(a, b)"""
    return torch.stack([z.real, z.imag], -1)


@replaces(aten.real, on_complex=True)
def real_part(z: Complex) -> Tensor:
    """real(a + bi) -> a"""
    return z.real


@replaces(aten.imag, on_complex=True)
def imaginary_part(z: Complex) -> Tensor:
    """imag(a + bi) -> b"""
    return z.imag


@replaces(aten.abs, on_complex=True)
def magnitude(z: Complex) -> Tensor:
    """abs(a + bi) -> sqrt(a * a + b * b)"""
    return torch.sqrt(z.real * z.real + z.imag * z.imag)


@replaces(aten.angle, on_complex=True)
def phase(z: Complex) -> Tensor:
    """angle(a + bi) -> atan2(b, a)"""
    return torch.atan2(z.imag, z.real)


@replaces(aten.conj, aten._conj, aten.conj_physical, on_complex=True)
def conjugate(z: Complex) -> Complex:
    """conj(a + bi) -> a - bi"""
    return Complex(z.real, -z.imag)


@replaces(aten.exp, on_complex=True)
def exponential(z: Complex) -> Complex:
    """exp(a + bi) -> polar(exp(a), b)"""
    return from_polar(z.real.exp(), z.imag)


@replaces(aten.add, aten.sub, on_complex=True)
def add_by_parts(left: Any, right: Any, alpha: Any = 1, *, call: Call) -> Any:
    """(a + bi) + (c + di) -> (a + c) + (b + d)i, and likewise for subtracting"""
    if not _is_real(alpha):
        return NotImplemented
    left, right = as_complex(left), as_complex(right)
    return Complex(call.op(left.real, right.real, alpha=alpha), call.op(left.imag, right.imag, alpha=alpha))


@replaces(aten.mul, on_complex=True)
def multiply(left: Any, right: Any) -> Complex:
    """(a + bi)(c + di) -> (ac - bd) + (ad + bc)i"""
    return _product(torch.mul, left, right)


@replaces(aten.matmul, aten.mm, aten.bmm, on_complex=True)
def multiply_matrices(left: Complex, right: Complex) -> Complex:
    """(A + Bi) @ (C + Di) -> (AC - BD) + (AD + BC)i"""
    return _product(torch.matmul, left, right)


@replaces(aten.einsum, on_complex=True)
def contract(equation: str, operands: list[Complex], **_: Any) -> Any:
    """einsum(A + Bi, C + Di) -> (einsum(A, C) - einsum(B, D)) + (einsum(A, D) + einsum(B, C))i"""
    if len(operands) != 2:
        return NotImplemented
    return _product(lambda left, right: torch.einsum(equation, left, right), *operands)


@replaces(aten.div.Tensor, aten.div.Scalar, on_complex=True)
def divide(left: Any, right: Any) -> Complex:
    """z / w -> z * conj(w) / abs(w) ** 2"""
    if not _is_real(right):
        left, right = multiply(left, conjugate(right)), right.real * right.real + right.imag * right.imag
    return as_complex(left).map(lambda part: part / right)


@replaces(aten.to.dtype, aten.to.device, aten.to.dtype_layout, aten._to_copy, aten.type_as, on_complex=True)
def cast(value: Any, *_: Any, call: Call, **__: Any) -> Any:
    """x.to(complex64) -> x + 0i, and (a + bi).to(float32) -> a"""
    dtype = call.meta["val"].dtype
    if dtype.is_complex:
        return as_complex(value).map(lambda part: part.float())
    return value.real.float() if dtype.is_floating_point else NotImplemented


@replaces(aten.sym_size, aten.sym_numel, on_complex=True)
def size_of_a_part(z: Complex, *arguments: Any, call: Call) -> Any:
    """size(a + bi) -> size(a)"""
    return call.op(z.real, *arguments)


@replaces(aten._assert_tensor_metadata, on_complex=True)
def drop_type_check(*_: Any, **__: Any) -> None:
    """assert(z is complex) -> nothing"""


@replaces(aten.view, aten.reshape, aten.flatten, aten.unflatten, aten.squeeze, aten.unsqueeze, on_complex=True)
@replaces(aten.permute, aten.transpose, aten.t, aten.mT, aten.movedim, aten.expand, aten.repeat, on_complex=True)
@replaces(aten.slice, aten.select, aten.narrow, aten.index, aten.index_select, aten.flip, aten.roll, on_complex=True)
@replaces(aten.clone, aten.contiguous, aten.alias, aten.detach, aten.resolve_conj, aten.neg, on_complex=True)
@replaces(aten.sum, aten.mean, aten.fft_fftshift, aten.fft_ifftshift, aten.lift_fresh_copy, on_complex=True)
def apply_to_each_part(z: Complex, *arguments: Any, call: Call, **options: Any) -> Complex:
    """op(a + bi) -> op(a) + op(b)i, for an op that only moves or adds up values"""
    # A part may lie differently in memory than the complex tensor did, and a view would then fail.
    op = aten.reshape.default if call.op is aten.view.default else call.op
    return z.map(lambda part: op(part, *arguments, **options))


@replaces(aten.pad, on_complex=True)
def pad_each_part(z: Complex, amounts: list[int], mode: str, value: float | None) -> Complex:
    """pad(a + bi, value) -> pad(a, value) + pad(b, 0)i"""
    return Complex(aten.pad(z.real, amounts, mode, value), aten.pad(z.imag, amounts, mode))


@replaces(aten.cat, aten.stack, on_complex=True)
def join_each_part(tensors: list[Any], axis: int, *, call: Call) -> Complex:
    """cat(a + bi, c + di) -> cat(a, c) + cat(b, d)i"""
    pairs = list(map(as_complex, tensors))
    return Complex(call.op([z.real for z in pairs], axis), call.op([z.imag for z in pairs], axis))


@replaces(aten.split, aten.split_with_sizes, aten.chunk, aten.unbind, on_complex=True)
def split_each_part(z: Complex, *arguments: Any, call: Call) -> list[Complex]:
    """split(a + bi) -> the pairs of split(a) and split(b)"""
    return list(map(Complex, call.op(z.real, *arguments), call.op(z.imag, *arguments)))
