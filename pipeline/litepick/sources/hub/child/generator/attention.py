"""Attention for one new token, in the fewest passes over the cache."""

from typing import Any

import torch
from transformers import AttentionInterface
from transformers.masking_utils import AttentionMaskInterface, sdpa_mask

_NAME = "litepick_single_query"
_HIDDEN_SCORE = -1e30  # `decode` computes only in float32


def use_single_query_attention(model: Any) -> None:
    """Replaces PyTorch's own attention, in a model that lets its attention be replaced. Any other keeps its own."""
    if model.config._attn_implementation == "sdpa":
        AttentionInterface.register(_NAME, _attend)
        AttentionMaskInterface.register(_NAME, sdpa_mask)
        model.set_attn_implementation(_NAME)


def _attend(
    module: Any,
    query: Any,
    key: Any,
    value: Any,
    attention_mask: Any,
    scaling: float | None = None,
    position_bias: Any = None,
    **_: Any,
) -> tuple[Any, None]:
    """The heads that share their keys become the rows of one query, so the cache is not repeated for each of them."""
    heads, width = query.shape[1], query.shape[3]
    groups, length = key.shape[1:3]
    rows = (query * (width**-0.5 if scaling is None else scaling)).reshape(groups, heads // groups, width)
    scores = _product(rows, key[0].transpose(1, 2)).reshape(1, heads, 1, length)
    if position_bias is not None:
        scores = scores + position_bias
    if attention_mask is not None:
        is_flag = attention_mask.dtype == torch.bool
        scores = scores + (torch.where(attention_mask, 0.0, _HIDDEN_SCORE) if is_flag else attention_mask)
    weights = scores.softmax(-1).reshape(groups, heads // groups, length)
    return _product(weights, value[0]).reshape(1, 1, heads, -1), None


def _product(rows: Any, matrices: Any) -> Any:
    # The converter fails on a batch of one product between two reshapes, which a model with one key head has.
    return rows[0] @ matrices[0] if len(rows) == 1 else rows @ matrices
