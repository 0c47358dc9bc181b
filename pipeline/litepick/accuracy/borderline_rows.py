"""Rows between two classes. On easy samples any file gives the source's scores, so they cannot show its error.

Each is a blend of two samples that the source gives different classes, in the proportion that makes it least sure.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from litepick.accuracy.answers import CONFIDENT, probabilities
from litepick.accuracy.outputs import finite_row
from litepick.accuracy.pushed_rows import Run
from litepick.records.roles import Classes, Roles
from litepick.records.rows import Array, Row

_UNSURE_ROWS = 32  # wanted in all, among the samples and the blends
_PAIRS_PER_ROW = 3
_HALVINGS = 7
_UNSURE_ENOUGH = 0.75


def borderline_rows(
    samples: Sequence[Row], reference: Sequence[Row], roles: Roles, run: Run, tokens: Collection[str] = ()
) -> Iterator[Row]:
    """`tokens` names the inputs that index a table."""
    for name, (role, *_) in roles.by_output.items():
        if isinstance(role, Classes) and role.name == "classes" and role.scores != "indices":
            yield from _Search(name, role, run, tokens).rows(samples, reference)


class _Search:
    def __init__(self, output: str, role: Classes, run: Run, tokens: Collection[str]) -> None:
        self._output, self._role, self._run, self._tokens = output, role, run, tokens
        self._random = np.random.default_rng(0)

    def rows(self, samples: Sequence[Row], reference: Sequence[Row]) -> Iterator[Row]:
        by_answer: defaultdict[bytes, list[int]] = defaultdict(list)
        wanted = _UNSURE_ROWS
        for number, outputs in enumerate(reference):
            answer, sureness = self._read(outputs)
            by_answer[answer].append(number)
            wanted -= sureness < CONFIDENT
        # Each sample meets one of the next class, so that every class takes part.
        in_turn = (each for turn in itertools.zip_longest(*by_answer.values()) for each in turn if each is not None)
        answer_of = {number: answer for answer, numbers in by_answer.items() for number in numbers}
        pairs = ((one, other) for one, other in itertools.pairwise(in_turn) if answer_of[one] != answer_of[other])
        tried = itertools.islice(pairs, max(wanted, 0) * _PAIRS_PER_ROW)
        blends = (self._least_sure(samples[one], samples[other], answer_of[one]) for one, other in tried)
        return itertools.islice(filter(None, blends), max(wanted, 0))

    def _least_sure(self, one: Row, other: Row, first_answer: bytes) -> Row | None:
        """By bisection towards the blend at which the answer changes. None if the source is confident of them all."""
        low, high, best, lowest = 0.0, 1.0, None, CONFIDENT
        seed = int(self._random.integers(2**32))
        for _ in range(_HALVINGS):
            share = (low + high) / 2
            blend = {name: self._blend(name, values, other[name], share, seed) for name, values in one.items()}
            if (outputs := self._run(blend)) is None:
                break
            answer, sureness = self._read(outputs)
            if sureness < lowest:
                best, lowest = blend, sureness
            if lowest < _UNSURE_ENOUGH:
                break
            low, high = (share, high) if answer == first_answer else (low, share)
        return best

    def _blend(self, name: str, one: Array, other: Array, share: float, seed: int) -> Array:
        if name in self._tokens:
            return _with_tokens_of(one, other, share, np.random.default_rng(seed))
        if self._tokens and one.dtype.kind != "f":
            return one  # a mask, which stays that of the first sample's text
        mixed = one + share * (other.astype(np.float64) - one)
        is_whole = not (np.any(one % 1) or np.any(other % 1))
        return np.asarray(np.round(mixed) if is_whole else mixed, one.dtype)

    def _read(self, outputs: Row) -> tuple[bytes, float]:
        """The row's classes, and the probability of the one that the source is least sure of."""
        scores = probabilities(self._role, finite_row(outputs)[self._output])
        if self._role.exclusive:
            return scores.argmax(axis=1).tobytes(), float(scores.max(axis=1).min())
        return (scores > 0.5).tobytes(), float(np.maximum(scores, 1 - scores).min())


def _with_tokens_of(one: Array, other: Array, share: float, random: np.random.Generator) -> Array:
    """Tokens have no average. So a share of one text's tokens is replaced by the other's, at random places."""
    places, tokens = _places_of_text(one, other), other.ravel()[_places_of_text(other, one)]
    blend = one.copy()
    if len(places) and len(tokens):
        count = round(share * len(places))
        blend.flat[random.permutation(places)[:count]] = np.resize(random.permutation(tokens), count)
    return blend


def _places_of_text(row: Array, other: Array) -> Array:
    """All but the padding, and the markers that both rows begin with."""
    values, others = row.ravel(), other.ravel()
    distinct, counts = np.unique(values, return_counts=True)
    is_padding = (values == distinct[counts.argmax()]) & (counts.max() > 1)
    is_marker = (np.arange(len(values)) == 0) & (values == others)
    return np.flatnonzero(~is_padding & ~is_marker)
