"""Prepares a module's graph for litert-torch, and converts it."""

import litert_torch
import torch
from torch.fx import GraphModule

from .constants import find_constants, reads_float64, store_float64_constants
from .graphs import avoid_writing_in_place, inline_blocks, rename_lifted_tensors
from .masks import shrink_masks
from .substitutes import apply_substitutes, wants_constants
from .substitutes.complex_numbers import split_complex_constants
from .substitutes.quantization import quantization_config
from .wide_integers import NARROWED, mark_readers_of_products, narrow_interface, needs_wide_integers


def convert(module: GraphModule, inputs: list[tuple[str, list[int]]], path: str) -> set[str]:
    """Writes a .tflite, and returns the names of the model's own tensors that get values from the inputs."""
    inline_blocks(module)
    rename_lifted_tensors(module)
    avoid_writing_in_place(module)
    split_complex_constants(module)
    shrink_masks(module)
    examples = [torch.zeros(shape, dtype=getattr(torch, dtype)) for dtype, shape in inputs]
    if keeps_int64 := needs_wide_integers(module):
        mark_readers_of_products(module)
        narrow_interface(module)
        examples = [example.to(NARROWED.get(example.dtype, example.dtype)) for example in examples]
    quantization = quantization_config(module)
    constants = find_constants(module, lambda node: wants_constants(node) or reads_float64(node))
    store_float64_constants(module, constants)
    apply_substitutes(module, constants.operands, keeps_int64)
    module.recompile()
    litert_torch.convert(module, tuple(examples), quant_config=quantization, enable_x64=keeps_int64).export(path)
    return constants.written_from_inputs
