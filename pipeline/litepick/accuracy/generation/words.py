"""Compares texts word by word."""

import re
import unicodedata
from collections.abc import Sequence

# Chinese, Japanese, Thai, Lao, Burmese and Khmer put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
_APOSTROPHES = "'\u2019"


def words_of(text: str) -> list[str]:
    """Returns the words without their case and punctuation, in which transcripts follow no one convention."""
    letters = (letter for letter in unicodedata.normalize("NFKC", text).casefold() if letter not in _APOSTROPHES)
    return _WORD.findall("".join(" " if unicodedata.category(letter)[0] == "P" else letter for letter in letters))


def word_errors(words: Sequence[str], right: Sequence[str]) -> int:
    """Returns how many words must be replaced, added or removed to turn `words` into `right`."""
    distances = list(range(len(right) + 1))
    for count, word in enumerate(words, 1):
        diagonal, distances[0] = distances[0], count
        for column, expected in enumerate(right, 1):
            best = min(diagonal + (word != expected), distances[column] + 1, distances[column - 1] + 1)
            diagonal, distances[column] = distances[column], best
    return distances[-1]
