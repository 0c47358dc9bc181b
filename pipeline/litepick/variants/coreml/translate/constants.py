"""The types that tensors have in Core ML, and the values of constants."""

from litepick.records.rows import Array
from litepick.tflite.tensor import Tensor
from litepick.variants.coreml.translate.values import Unsupported

_READABLE = frozenset("bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64".split())  # noqa: SIM905


def is_quantized(tensor: Tensor) -> bool:
    return tensor.quantization is not None and "int" in tensor.dtype


def mil_type(tensor: Tensor) -> str:
    """Returns the tensor's type in Core ML, where every integer is int32.

    A quantized tensor is held as the real numbers that it stands for.
    """
    if tensor.dtype not in _READABLE:
        raise Unsupported(f"Core ML has no tensors of {tensor.dtype}")
    return "fp32" if "float" in tensor.dtype or is_quantized(tensor) else "bool" if tensor.dtype == "bool" else "int32"


def read_constant(tensor: Tensor) -> Array:
    mil_type(tensor)  # raises for a type that cannot be read
    return tensor.real_values()
