"""Attention with masks that fit in fp16, and with a key head that all query heads share."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..masks import HIDDEN_SCORE, Hiding
from .table import Call, constant, replaces

aten = torch.ops.aten

_LOWEST_FP16 = -65504


@replaces(aten.scaled_dot_product_attention)
def attention_with_finite_mask(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    dropout: float,
    is_causal: bool,
    *,
    call: Call,
    **options: Any,
) -> Any:
    """attention(q, k, v, mask) -> attention(q, k, v, finite mask) * (whether the query may see any key)

    PyTorch gives zeros for a query that may see no key. The converter drops that rule, and hides keys with the lowest
    float32, which overflows in fp16. Where the scores can grow with the inputs, the mask grows with them.
    """

    if query.dim() == key.dim() == value.dim() == 4 and key.shape[1] == value.shape[1] == 1 < query.shape[1]:
        key, value = (_repeat_head(tensor, query.shape[1]) for tensor in (key, value))
        if mask is None and not is_causal:
            return call.op(query, key, value, None, dropout, False, **options)

    def attend(query: Tensor, mask: Tensor, hidden_value: float = HIDDEN_SCORE) -> Tensor:
        hidden_below = hidden_value / 2
        if call.meta.get("has_unbounded_scores") and hidden_below > _LOWEST_FP16:
            is_hidden = (mask * (1 / hidden_below) - 1).clamp(0, 1)
            mask = mask - is_hidden * (2 * _largest_possible_score(query, key, options.get("scale")))
        return call.op(query, key, value, mask, dropout, False, **options)

    if mask is None:
        if not is_causal:
            return NotImplemented
        return attend(query, constant(np.triu(np.full((query.shape[-2], key.shape[-2]), HIDDEN_SCORE), 1)))
    if is_causal:
        return NotImplemented
    if mask.dtype == torch.bool:
        # This uses floats, since a GPU delegate takes few ops on bools and would split its partition at them.
        visible = torch.where(mask, 1.0, 0.0)
        return attend(query, (visible - 1) * -HIDDEN_SCORE) * visible.amax(-1, keepdim=True)
    if (described := call.meta.get("mask")) is None:
        return NotImplemented
    # The clamp makes all hidden keys equal, and keeps a sum of two masks from reaching -inf.
    threshold = described.value / 2
    mask = mask.clamp(min=threshold)
    sees_a_key = (mask.amax(-1, keepdim=True) > threshold).to(query.dtype)
    if described.hiding is Hiding.INFINITE:
        return attend(query, mask, threshold) * sees_a_key
    return attend(query * sees_a_key, mask, threshold)


@replaces(aten.expand)
def expand_single_head(tensor: Tensor, sizes: list[int], **_: Any) -> Any:
    """expand([batch, 1, 1, length, width], heads) -> concatenate(one copy for each head)

    This is how transformers repeats the keys of a model whose query heads all share one key head.
    """
    if not (tensor.dim() == len(sizes) == 5 and tensor.shape[1:3] == (1, 1) and min(sizes[2], *tensor.shape[3:]) > 1):
        return NotImplemented
    return _repeat_head(tensor[:, 0], sizes[2])[:, None].expand(sizes)


def _repeat_head(tensor: Tensor, heads: int) -> Tensor:
    # If the head were broadcast, the converter would turn the transposition that follows into a reshape.
    return torch.cat([tensor] * heads, 1)


def _largest_possible_score(query: Tensor, key: Tensor, scale: float | None) -> Tensor:
    """Returns a number that no score exceeds in size, with the query's rank and one value for each item of a batch."""
    axes = list(range(1 if query.dim() > 2 else 0, query.dim()))
    scale = query.shape[-1] ** -0.5 if scale is None else abs(scale)
    largest_query = (query.abs() * scale).sum(-1, keepdim=True).amax(axes, keepdim=True)
    return largest_query * key.abs().amax([axis - query.dim() for axis in axes[-key.dim() :]], keepdim=True)
