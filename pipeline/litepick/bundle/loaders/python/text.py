"""Turning a text into inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from litepick.bundle.loaders.python import Json


def _text_values(
    texts: list[str], tokenize: Callable[[str], list[int]], text: Json, length: int, may_cut: bool
) -> dict[str, NDArray[Any]]:
    """Returns the ids, the mask and the type ids, each with `length` values, for the inputs that the model has."""
    tokens = [tokenize(sentence) if sentence.strip() else [] for sentence in texts]
    if not all(tokens):
        raise ValueError("The text is empty, or has only characters that the tokenizer drops.")
    counts, room = [len(ids) for ids in tokens], length - sum(piece.get("text") is None for piece in text["template"])
    if sum(counts) > room and not may_cut:
        raise ValueError(
            f"The prompt has {sum(counts)} tokens, and the model has room for {room}. "
            "Shorten it, or build the model with a greater length in model.shapes."
        )
    kept_counts = _kept_counts(counts, room)
    tokens = [
        ids[len(ids) - kept :] if text["truncation_side"] == "left" else ids[:kept]
        for ids, kept in zip(tokens, kept_counts, strict=True)
    ]

    ids: list[int] = []
    type_ids: list[int] = []
    for piece in text["template"]:
        piece_ids = [piece["token"]] if piece.get("text") is None else tokens[piece["text"]]
        ids += piece_ids
        type_ids += [piece["type_id"]] * len(piece_ids)

    padding = (length - len(ids), 0) if text["padding_side"] == "left" else (0, length - len(ids))
    values = {text["ids_input"]: np.pad(ids, padding, constant_values=text["pad_id"])}
    if text.get("mask_input"):
        values[text["mask_input"]] = np.pad([1] * len(ids), padding)
    if text.get("type_ids_input"):
        values[text["type_ids_input"]] = np.pad(type_ids, padding)
    return values


def _kept_counts(counts: list[int], room: int) -> list[int]:
    """Returns how many tokens each text keeps, so that together they have at most `room`.

    In a pair, the shorter text gets up to half of the room, and the longer text gets the remainder. Of two texts of the
    same length, the first counts as the shorter. The tokenizers library calls this `longest_first`.
    """
    if len(counts) == 1:
        return [min(counts[0], room)]
    first, second = counts
    shorter = min(first, second, room // 2)
    longer = min(max(first, second), room - shorter)
    return [shorter, longer] if first <= second else [longer, shorter]
