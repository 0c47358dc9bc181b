"""Runs a file on one sample, first along the source's tokens and then on its own, and notes how the two differ."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from litepick.records.generation import Decoding
from litepick.records.rows import Array, Row
from litepick.records.source_texts import SourceText

# A token is a near-tie if the source gives it at least a third of the probability of its own token. Where all of the
# source's likeliest tokens are close together, as in an untrained model, the gap must also be small against theirs.
_MAX_GAP_IN_A_TIE = math.log(3)
_MAX_SHARE_OF_SPREAD_IN_A_TIE = 0.25
# A text repeats itself if one phrase comes so many times in a row, and the repeats fill so many tokens.
_MIN_REPEATS, _MIN_REPEATED_TOKENS = 3, 16


class Decodes(Protocol):
    """A file's two entry points. `tflite.decoding.DecodingSession` describes the methods."""

    def run(self, inputs: Row, /) -> Row: ...

    def start(self, context: Mapping[str, Array], /) -> None: ...

    def decode(self, token: int, position: int, /) -> tuple[int, Array]: ...


class WrittenText(NamedTuple):
    """What a file did with one sample."""

    tokens: list[int]  # its own text, with the prefix and any end token
    # These have an entry for each of the source's tokens, and come from giving the file the source's earlier tokens.
    score_errors: list[float]  # the share of the probability that moved to other tokens; NaN if it is not finite
    is_mistake: list[bool]  # it chose another token, which was no near-tie


def write_text(model: Decodes, context: Row, source: SourceText, decoding: Decoding) -> WrittenText:
    model.start(context)
    expected: list[int] = source.tokens.tolist()
    chosen, score_errors = [], []
    for position, previous in enumerate([0, *expected[:-1]]):
        token, logits = model.decode(previous, position)
        chosen.append(token)
        score_errors.append(_moved_probability(logits, source, position))
    is_mistake = [_is_mistake(token, source, position) for position, token in enumerate(chosen)]

    # Up to its first different token, the file's own text is the source's, and so is what its cache holds.
    same = next((position for position, token in enumerate(chosen) if token != expected[position]), len(chosen) - 1)
    tokens = chosen[: same + 1]
    # Where the source ended its text, the file has all the room that it has in the app.
    has_ended = decoding.ends_text(expected[-1], len(expected) - 1)
    max_calls = decoding.max_calls if has_ended else len(expected)
    while not decoding.ends_text(tokens[-1], len(tokens) - 1) and len(tokens) < max_calls:
        tokens.append(model.decode(tokens[-1], len(tokens))[0])
    return WrittenText(tokens, score_errors, is_mistake)


def repeats_itself(tokens: Sequence[int]) -> bool:
    return any(
        length + period >= max(_MIN_REPEATS * period, _MIN_REPEATED_TOKENS)
        for period in range(1, len(tokens) // _MIN_REPEATS + 1)
        for length in _runs_of_repeats(tokens, period)
    )


def _runs_of_repeats(tokens: Sequence[int], period: int) -> Iterator[int]:
    """Yields, for each token, how many tokens in a row up to it equal the one that is `period` places earlier."""
    length = 0
    for token, earlier in zip(tokens[period:], tokens, strict=False):
        length = length + 1 if token == earlier else 0
        yield length


def _moved_probability(logits: Array, source: SourceText, position: int) -> float:
    """Returns the total variation distance, with all but the source's likeliest tokens taken as one."""
    if not np.isfinite(highest := logits.max()):
        return math.nan
    weights = np.exp(logits - highest)
    ours = weights[source.likeliest_tokens[position]] / weights.sum(dtype=np.float64)
    changes = ours - np.exp(source.likeliest_log_probabilities[position])
    return float(np.abs(changes).sum() + abs(changes.sum())) / 2


def _is_mistake(token: int, source: SourceText, position: int) -> bool:
    if token == source.tokens[position]:
        return False
    likeliest = source.likeliest_log_probabilities[position]
    (places,) = np.nonzero(source.likeliest_tokens[position] == token)
    if not len(places):
        return True
    tie = min(_MAX_GAP_IN_A_TIE, _MAX_SHARE_OF_SPREAD_IN_A_TIE * (likeliest[0] - likeliest[-1]))
    # A token that the source rates far above its own is one that its rules forbid here.
    return bool(abs(source.log_probabilities[position] - likeliest[places[0]]) > tie)
