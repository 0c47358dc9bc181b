"""Attention for one new token, in the fewest passes over the cache."""

from typing import Any

import torch
from transformers import AttentionInterface
from transformers.masking_utils import AttentionMaskInterface, sdpa_mask

_NAME = "litepick_single_query"
# `decode` computes only in float32. A lower value would be replaced with more nodes, to make it safe in fp16.
_HIDDEN_SCORE = -30_000.0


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
    """The heads that share their keys become the rows of one query, so the cache is not repeated for each of them.

    The cache is the left operand of both products. The runtimes repack a right operand in every call, which makes
    Whisper's step three to four times as slow on those that apps ship.
    """
    heads, width = query.shape[1], query.shape[3]
    groups, length = key.shape[1:3]
    rows = (query * (width**-0.5 if scaling is None else scaling)).reshape(groups, heads // groups, width)
    scores = _product(key[0], rows).reshape(1, heads, 1, length)
    if position_bias is not None:
        scores = scores + position_bias
    if attention_mask is not None:
        is_flag = attention_mask.dtype == torch.bool
        scores = scores + (torch.where(attention_mask, 0.0, _HIDDEN_SCORE) if is_flag else attention_mask)
    weights = scores.softmax(-1).reshape(groups, heads // groups, length)
    return _product(value.transpose(2, 3)[0], weights).reshape(1, 1, heads, -1), None


def _product(matrices: Any, rows: Any) -> Any:
    """Multiplies each row by its group's matrix, and returns the results as rows."""
    # The converter fails on a batch of one product between two reshapes, which a model with one key head has.
    if len(rows) == 1:
        return (matrices[0] @ rows[0].T).T
    return (matrices @ rows.transpose(1, 2)).transpose(1, 2)
