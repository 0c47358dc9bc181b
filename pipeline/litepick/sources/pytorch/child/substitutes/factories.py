"""Ops that make a tensor from plain numbers, and that the converter would leave for the runtime to compute."""

from typing import Any

import torch
from torch import Tensor

from .table import Call, replaces

aten = torch.ops.aten


@replaces(aten.hann_window, aten.hamming_window, aten.blackman_window, aten.bartlett_window, aten.kaiser_window)
@replaces(aten.eye, aten.fft_fftfreq, aten.fft_rfftfreq)
def store_the_values(*arguments: Any, call: Call, **options: Any) -> Tensor:
    """eye(n) -> a constant with its values, and likewise for windows and for the frequencies of a transform"""
    with torch.utils._python_dispatch._disable_current_modes(), torch._C.DisableTorchFunction():
        values = call.op(*arguments, **options).numpy()
    return torch.tensor(values)
