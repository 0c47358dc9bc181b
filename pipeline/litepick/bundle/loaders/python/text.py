"""Turning a text into inputs. The tokenizers library is imported late, so that only a text model needs it."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from litepick.bundle.loaders.python import Json, LoadError

_Tokenize = Callable[[str], list[int]]


def _checked_tokenizer(folder: Path, text: Json) -> _Tokenize:
    """Opens the bundle's tokenizer, and checks its hash and its ids for the manifest's test sentences."""
    file = folder / text["tokenizer"]
    try:
        content = file.read_bytes()
    except OSError as error:
        raise LoadError(f"Cannot read the tokenizer {file}: {error.strerror}. Copy the whole folder.") from error
    # Git may have changed the file's line ends.
    if text["sha256"] not in (hashlib.sha256(form).hexdigest() for form in (content, content.replace(b"\r\n", b"\n"))):
        raise LoadError(f"{file} does not have the manifest's hash. Use the tokenizer that came with the model.")

    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_buffer(content)
    tokenizer.no_padding()
    tokenizer.no_truncation()

    def tokenize(sentence: str) -> list[int]:
        return list(tokenizer.encode(sentence, add_special_tokens=False).ids)

    for check in text["checks"]:
        if (ids := tokenize(check["text"])) != check["ids"]:
            raise LoadError(
                f"The tokenizer turns {check['text']!r} into {ids}, and the model needs {check['ids']}. "
                "Install the release of tokenizers that litepick used."
            )
    return tokenize


def _text_values(texts: list[str], tokenize: _Tokenize, text: Json, length: int) -> dict[str, NDArray[Any]]:
    """Returns the ids, the mask and the type ids, each with `length` values, for the inputs that the model has."""
    tokens = [tokenize(sentence) if sentence.strip() else [] for sentence in texts]
    if not all(tokens):
        raise ValueError("The text is empty, or has only characters that the tokenizer drops.")
    special_count = sum(piece.get("text") is None for piece in text["template"])
    kept_counts = _kept_counts([len(ids) for ids in tokens], length - special_count)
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
