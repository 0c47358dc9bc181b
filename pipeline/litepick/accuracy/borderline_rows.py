"""Makes rows that lie between two classes.

On easy samples any file gives the source's scores, so such samples cannot show a file's error. Each row made here is a
blend of two samples to which the source gives different classes, in the proportion that makes the source least sure.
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
from litepick.records.text import Text

_WANTED_UNSURE_ROWS = 32  # how many unsure rows are wanted, counting both the samples and the blends
_MAX_PAIRS_PER_ROW = 3
_BISECTION_STEPS = 7
_TARGET_CONFIDENCE = 0.75  # the search stops at a blend on which the source is less confident than this


def borderline_rows(
    samples: Sequence[Row],
    reference: Sequence[Row],
    roles: Roles,
    run: Run,
    tokens: Collection[str] = (),
    text: Text | None = None,
) -> Iterator[Row]:
    """Yields blends of samples on which a classifier is unsure. `tokens` names the inputs that index a table."""
    for name, (role, *_) in roles.by_output.items():
        if isinstance(role, Classes) and role.name == "classes" and role.scores != "indices":
            yield from _Search(name, role, run, tokens, text).rows(samples, reference)


class _Search:
    def __init__(self, output: str, role: Classes, run: Run, tokens: Collection[str], text: Text | None) -> None:
        self._output, self._role, self._run, self._tokens, self._text = output, role, run, tokens, text
        self._random = np.random.default_rng(0)

    def rows(self, samples: Sequence[Row], reference: Sequence[Row]) -> Iterator[Row]:
        by_answer: defaultdict[bytes, list[int]] = defaultdict(list)
        wanted = _WANTED_UNSURE_ROWS
        for number, outputs in enumerate(reference):
            answer, confidence = self._answer_and_confidence(outputs)
            by_answer[answer].append(number)
            wanted -= confidence < CONFIDENT
        # Take a sample of each class in turn, and pair it with the next, so that every class takes part.
        turns = itertools.zip_longest(*by_answer.values())
        in_turn = (number for turn in turns for number in turn if number is not None)
        answer_of = {number: answer for answer, numbers in by_answer.items() for number in numbers}
        pairs = (
            (first, second) for first, second in itertools.pairwise(in_turn) if answer_of[first] != answer_of[second]
        )
        # Few blends of two texts are unsure, and each try mixes their tokens anew, so their pairs are used again.
        tried = itertools.islice(itertools.cycle(pairs) if self._tokens else pairs, max(wanted, 0) * _MAX_PAIRS_PER_ROW)
        blends = (self._least_sure(samples[first], samples[second], answer_of[first]) for first, second in tried)
        return itertools.islice(filter(None, blends), max(wanted, 0))

    def _least_sure(self, first: Row, second: Row, first_answer: bytes) -> Row | None:
        """Bisects towards the blend at which the answer changes, and returns the least sure blend on the way.

        Returns None if the source is confident of every blend that was tried.
        """
        low, high, best, lowest = 0.0, 1.0, None, CONFIDENT
        seed = int(self._random.integers(2**32))
        for _ in range(_BISECTION_STEPS):
            share = (low + high) / 2
            blend = self._blend(first, second, share, seed)
            if (outputs := self._run(blend)) is None:
                break
            answer, confidence = self._answer_and_confidence(outputs)
            if confidence < lowest:
                best, lowest = blend, confidence
            if lowest < _TARGET_CONFIDENCE:
                break
            low, high = (share, high) if answer == first_answer else (low, share)
        return best

    def _blend(self, first: Row, second: Row, share: float, seed: int) -> Row:
        if self._text is None:
            return {name: self._blend_input(name, values, second[name], share, seed) for name, values in first.items()}
        # The blend keeps the first sample's special tokens, mask and type ids, so that the loaders could have made it.
        name = self._text.ids_input
        words = second[name].ravel()[_word_positions(second, self._text)]
        return first | {name: _mix_tokens(first[name], _word_positions(first, self._text), words, share, seed)}

    def _blend_input(self, name: str, first: Array, second: Array, share: float, seed: int) -> Array:
        if name in self._tokens:
            tokens = second.ravel()[_text_positions(second, first)]
            return _mix_tokens(first, _text_positions(first, second), tokens, share, seed)
        if self._tokens and first.dtype.kind != "f":
            return first  # this input is a mask, and the blend keeps the length of the first sample's text
        mixed = first + share * (second.astype(np.float64) - first)
        is_whole = not (np.any(first % 1) or np.any(second % 1))
        return np.asarray(np.round(mixed) if is_whole else mixed, first.dtype)

    def _answer_and_confidence(self, outputs: Row) -> tuple[bytes, float]:
        """Returns the row's classes as a key, and the probability of the answer that the source is least sure of."""
        scores = probabilities(self._role, finite_row(outputs)[self._output])
        if self._role.exclusive:
            return scores.argmax(axis=1).tobytes(), float(scores.max(axis=1).min())
        return (scores > 0.5).tobytes(), float(np.maximum(scores, 1 - scores).min())


def _mix_tokens(ids: Array, places: Array, tokens: Array, share: float, seed: int) -> Array:
    """Fills a random share of the `places` in `ids` with another text's `tokens`, since tokens have no average."""
    blend, random = ids.copy(), np.random.default_rng(seed)
    if len(places) and len(tokens):
        count = round(share * len(places))
        blend.flat[random.permutation(places)[:count]] = np.resize(random.permutation(tokens), count)
    return blend


def _word_positions(row: Row, text: Text) -> Array:
    ids = row[text.ids_input]
    is_read = row[text.mask_input] != 0 if text.mask_input else ids != text.pad_id
    return np.flatnonzero(is_read & ~np.isin(ids, text.special_ids))


def _text_positions(row: Array, second: Array) -> Array:
    """Guesses the positions of the words, for a model whose tokenizer is unknown.

    They are those in `row` that hold neither padding nor a start marker that both rows begin with.
    """
    values, second_values = row.ravel(), second.ravel()
    distinct, counts = np.unique(values, return_counts=True)
    is_padding = (values == distinct[counts.argmax()]) & (counts.max() > 1)
    is_marker = (np.arange(len(values)) == 0) & (values == second_values)
    return np.flatnonzero(~is_padding & ~is_marker)
