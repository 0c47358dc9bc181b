"""Reads texts as samples, tokenized as the loaders will tokenize them, and chooses how many tokens the model takes."""

import hashlib
import heapq
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from litepick.config.samples import SampleSettings
from litepick.core.errors import ConfigError, SampleError
from litepick.records.card import ModelCard, TokenizerCard
from litepick.records.rows import Array
from litepick.records.source import TensorSpec
from litepick.records.token_inputs import TokenInputs, token_inputs
from litepick.samples.notices import Finding
from litepick.samples.sample_set import Sample, SampleSet, numbered
from litepick.samples.shapes import OPEN
from litepick.samples.table import TableSamples
from litepick.samples.text_file import TextFile, TextRow, holds_token_ids, holds_words
from litepick.samples.tokenizer import TextEncoder

# Apps meet longer texts than their samples, so even short samples get room for a paragraph. Every call takes as long as
# a text of the full length would, so a few very long samples do not get more than most encoders were trained on.
_MIN_DEFAULT_LENGTH, _MAX_DEFAULT_LENGTH = 128, 512
_LONGEST_ROWS_TOKENIZED = 500
_SET_THE_TOKENIZER = "model.tokenizer to the tokenizer.json that the model was trained with"


def open_table(path: Path, settings: SampleSettings, inputs: list[TensorSpec], card: ModelCard) -> SampleSet:
    """Opens a .txt, .csv or .tsv file, which holds either texts or numbers."""
    if card.tokenizer and (card.decoding or not holds_token_ids(path)):
        return TextSamples(path, settings, inputs, card)
    if card.tokenizer:
        return _table_of_numbers(path, settings, inputs, "put the header line `text` above them")
    if not holds_words(path):
        return TableSamples(path, settings, inputs)
    if all(map(_takes_only_tokens, inputs)):
        raise SampleError(f"{path} holds texts, and the model comes with no tokenizer. Set {_SET_THE_TOKENIZER}.")
    # Keras takes token ids as floats by default, but such a model may also take a few numbers from a table with notes.
    return _table_of_numbers(path, settings, inputs, f"set {_SET_THE_TOKENIZER}")


def _takes_only_tokens(spec: TensorSpec) -> bool:
    """Returns False for an input of one or two whole numbers, such as a user's id from a table with notes."""
    return OPEN in spec.shape[1:] or (spec.dtype in ("int32", "int64") and math.prod(spec.shape[1:] or spec.shape) > 2)


def _table_of_numbers(path: Path, settings: SampleSettings, inputs: list[TensorSpec], advice: str) -> SampleSet:
    """Opens a table that may hold texts after all. If it does not fit the model, the error ends in `advice`."""
    try:
        samples = TableSamples(path, settings, inputs)
        samples.first()
    except SampleError as error:
        raise SampleError(f"{error} If the samples are texts, {advice}.") from error
    return samples


class TextSamples(SampleSet):
    def __init__(self, path: Path, settings: SampleSettings, inputs: list[TensorSpec], card: ModelCard) -> None:
        super().__init__(str(path))
        assert card.tokenizer is not None
        self._inputs, file = token_inputs(inputs), TextFile(path, settings)
        self._rows = file.rows
        has_named_labels = any(row.label and not _is_float(row.label) for row in file.rows)
        is_embedding = bool(card.pooling or card.embedding)
        if is_embedding and (file.text_count == 2 or has_named_labels):
            # An embedding model is given the two texts of a pair one at a time, and their label belongs to neither.
            # It has no classes either. Names would be published as its classes if their number were the vector's width.
            self._rows = list(_single_texts(file.rows))
        elif card.decoding:
            # With no label, the second text of a pair, such as a question's answer, is what a generator should write.
            self._rows = [TextRow(row.line, row.texts[:1], row.label or (*row.texts, None)[1]) for row in file.rows]
        self._is_for_generator = card.decoding is not None
        self._long_prompts: set[int] = set()
        self.text_count = len(self._rows[0].texts)
        self._encoder = TextEncoder(card.tokenizer, self._inputs, self.text_count)
        self._length = _stated_length(self._inputs) or _default_length(self._longest(), card.tokenizer)
        labels = {row.label for row in self._rows if row.label is not None}
        self._has_numeric_labels = not card.decoding and all(map(_is_float, labels))
        if not self._has_numeric_labels:
            self.known_labels, self.labels_may_be_notes = labels, file.label_is_guessed
        if file.doubtful_header_count:
            self.note(Finding.DOUBTFUL_HEADER, file.doubtful_header_count)
        if file.texts_may_hold_labels:
            self.note(Finding.LABELS_IN_TEXTS)
        if file.unused_columns:
            self.note(Finding.UNUSED_COLUMNS, len(file.unused_columns), file.unused_columns)
        if file.unused_texts and not (is_embedding or card.decoding):
            self.note(Finding.UNUSED_TEXTS, len(file.unused_texts), file.unused_texts)

    def count(self) -> int:
        return len(self._rows)

    def read(self, numbers: Sequence[int]) -> Iterator[Sample]:
        for row in numbered(self._rows, numbers):
            sample = self._without_inputs(row)
            tokens = [self._encoder.tokenize(text) for text in row.texts]
            if not all(tokens):
                raise SampleError(
                    f"{sample.place} has an empty text: the tokenizer drops all of its characters. Remove the line."
                )
            if self._is_for_generator and len(tokens[0]) + len(self._encoder.special_ids) > self._length:
                self._long_prompts.add(row.line)
                self.note(Finding.LONG_PROMPTS, len(self._long_prompts))
                sample = sample._replace(label=None)
            parts = zip(self._inputs, self._encoder.encode(tokens, self._length), strict=True)
            yield sample._replace(inputs={spec.name: np.array(values) for spec, values in parts if spec})

    def scan(self) -> Iterator[Sample]:
        return map(self._without_inputs, self._rows)

    def _without_inputs(self, row: TextRow) -> Sample:
        digest = hashlib.sha256("\0".join(row.texts).encode()).digest()
        return Sample(f"Line {row.line} of {self.origin}", {}, self._label(row), digest)

    def _label(self, row: TextRow) -> Array | None:
        if row.label is None:
            return None
        return np.array([float(row.label)]) if self._has_numeric_labels else np.array(row.label)

    def _longest(self) -> int:
        """Returns the number of tokens in the longest sample. Only the samples with the most bytes are tokenized."""
        rows = heapq.nlargest(_LONGEST_ROWS_TOKENIZED, self._rows, key=lambda row: len("".join(row.texts).encode()))
        longest = 0
        for row in rows:
            tokens = sum(len(self._encoder.tokenize(text)) for text in row.texts)
            longest = max(longest, tokens + len(self._encoder.special_ids))
            if longest >= _MAX_DEFAULT_LENGTH:
                break
        return longest


def shapes_without_texts(inputs: list[TensorSpec], tokenizer: TokenizerCard) -> dict[str, list[int]]:
    """Returns the shapes of a text model's inputs in a project that has no samples."""
    found = token_inputs(inputs)
    length = _stated_length(found) or _default_length(0, tokenizer)
    return {spec.name: [*spec.shape[:-1], length] for spec in found.specs}


def _stated_length(inputs: TokenInputs) -> int | None:
    """Returns the length that the model or `model.shapes` gives to any of the inputs. The other inputs follow it."""
    lengths = {spec.name: spec.shape[-1] for spec in inputs.specs if spec.shape[-1] != OPEN}
    if len(set(lengths.values())) > 1:
        raise ConfigError(f"The inputs take different numbers of tokens: {lengths}. Give them one in model.shapes.")
    return next(iter(lengths.values()), None)


def _default_length(longest: int, tokenizer: TokenizerCard) -> int:
    length = _MIN_DEFAULT_LENGTH
    while length < min(longest, _MAX_DEFAULT_LENGTH):
        length *= 2
    return min(length, tokenizer.max_length or length)


def _single_texts(rows: list[TextRow]) -> Iterator[TextRow]:
    first_lines: dict[str, int] = {}
    for row in rows:
        for text in row.texts:
            first_lines.setdefault(text, row.line)
    return (TextRow(line, (text,)) for text, line in first_lines.items())


def _is_float(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
