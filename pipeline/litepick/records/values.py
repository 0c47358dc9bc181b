"""What kind and size of values a model takes and gives, so that `diff` can tell when their meaning changes."""

import re
from typing import Literal

from litepick.records.base import Record

# `scores` lie between 0 and 1 without adding up to 1. `unbounded` is all else, such as logits.
OutputKind = Literal["probabilities", "log_probabilities", "unit_vectors", "scores", "unbounded"]


class Statistics(Record):
    """One entry per channel or feature, averaged over the samples and rounded coarsely: no row can be read back."""

    mean: list[float]
    deviation: list[float]  # the mean absolute deviation; 0 for a flag or a constant, which has no scale
    error: list[float]  # the standard error of both, as a share of `deviation`


class AnswerDigest(Record):
    """What the source answers on some samples, each known only by a short hash of its values.

    An answer is a class, or for any other output a bit for each of some channels: whether it is above its median.
    """

    kind: Literal["classes", "channels"]
    channels: int = 0  # how many bits an answer has
    answers: str  # `hash:answer` for each sample, in hexadecimal, with spaces between

    def by_hash(self) -> dict[str, int]:
        pairs = (re.fullmatch(r"(\w+):([0-9a-f]{1,8})", entry) for entry in self.answers.split())
        return {pair[1]: int(pair[2], 16) for pair in pairs if pair}


class Values(Record):
    """By tensor name. A tensor is left out if it holds ids, or if the samples are too few."""

    inputs: dict[str, Statistics] = {}
    outputs: dict[str, Statistics] = {}
    output_kinds: dict[str, OutputKind] = {}
