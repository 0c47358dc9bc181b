"""Describes a tokenizer of transformers as one tokenizer.json."""

import json
from typing import Any

_MAX_REAL_LENGTH = 10**6  # transformers writes a far larger number for a tokenizer with no limit


def tokenizer_card(tokenizer: Any, model: Any, sentence: dict[str, Any] | None) -> dict[str, Any] | None:
    """Returns the fields of a `TokenizerCard`, or None for a tokenizer that exists only as Python code."""
    if not tokenizer.is_fast:
        return None
    content = json.loads(tokenizer.backend_tokenizer.to_str())
    # transformers sets these two anew at each call, whatever the file says.
    content |= {"padding": None, "truncation": None}
    sentence = sentence or {}
    first_steps = [{"type": "Prepend", "prepend": sentence["prompt"]}] if sentence.get("prompt") else []
    first_steps += [{"type": "Lowercase"}] if sentence.get("lower_case") else []
    if first_steps:
        steps = [*first_steps, *filter(None, [content["normalizer"]])]
        content["normalizer"] = {"type": "Sequence", "normalizers": steps}
    limits = (sentence.get("max_length") or tokenizer.model_max_length, positions_of(model))
    return {
        "content": json.dumps(content, ensure_ascii=False, separators=(",", ":")),
        "pad_id": tokenizer.pad_token_id,
        "max_length": min((int(limit) for limit in limits if limit and 0 < limit < _MAX_REAL_LENGTH), default=None),
        "padding_side": tokenizer.padding_side,
        "truncation_side": tokenizer.truncation_side,
    }


def positions_of(model: Any) -> int | None:
    """Returns how many tokens the model has positions for."""
    count: int | None = getattr(model.config, "max_position_embeddings", None)
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    # RoBERTa and its relatives number the positions from just after the padding token's id.
    padding: int | None = getattr(table, "padding_idx", None)
    return count if count is None or padding is None else count - padding - 1
