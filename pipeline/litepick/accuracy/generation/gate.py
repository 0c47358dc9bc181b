"""The gate of a generator. It judges a file's two entry points together, by the texts that they write."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import numpy as np

from litepick.accuracy.generation.texts import Decodes, write_text
from litepick.accuracy.generation.verdict import Pair, judge_texts
from litepick.accuracy.metric import metric_scores, with_metric
from litepick.config.accuracy import AccuracySettings
from litepick.core.layout import SourceFolder
from litepick.core.terminal import progress
from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Precision
from litepick.records.generation import Generation
from litepick.records.rows import Row, Rows
from litepick.records.source import EntryPoint
from litepick.records.source_texts import SourceText

_REPLACED_BY_METRIC = ("min_agreement", "max_score_error", "max_word_error_increase", "max_changed_words")
# A broken file runs to the limit on every sample. It is judged on the first few if it is this far over the limit there.
_ROWS_FOR_A_BROKEN_FILE, _TIMES_THE_LIMIT = 8, 3


def score_error_limit(limits: AccuracySettings) -> float | None:
    return None if limits.metric else limits.max_score_error


@dataclass(frozen=True)
class TextGate:
    entry_point: EntryPoint  # the first one
    generation: Generation
    limits: AccuracySettings
    tokenizer: Path
    inputs: Rows
    reference: Rows
    labels: list[str | None]

    @classmethod
    def read(
        cls, folder: SourceFolder, entry_point: EntryPoint, generation: Generation, limits: AccuracySettings
    ) -> Self:
        texts, tokenizer = folder.texts, folder.root / generation.tokenizer
        labels = json.loads(texts.labels.read_bytes())
        return cls(entry_point, generation, limits, tokenizer, Rows(texts.inputs), Rows(texts.reference), labels)

    def subset(self, numbers: Sequence[int]) -> Self:
        labels = [self.labels[number] for number in numbers]
        return replace(
            self, inputs=self.inputs.subset(numbers), reference=self.reference.subset(numbers), labels=labels
        )

    def judge_model(
        self, model: Decodes, precision: Precision | None = None, *, title: str = "", max_rows: int | None = None
    ) -> Accuracy:
        """With `max_rows`, only the first samples are run. A `title` shows the progress."""
        rows = self.inputs.subset(range(len(self.inputs))[:max_rows])
        return self.judge_contexts(
            model, map(model.run, progress(rows, len(rows), title) if title else rows), precision
        )

    def judge_contexts(self, model: Decodes, outputs: Iterable[Row], precision: Precision | None = None) -> Accuracy:
        """Judges the first entry point's outputs on the first samples, by the texts that `model` writes from them."""
        from tokenizers import Tokenizer

        tokenizer, generation = Tokenizer.from_file(str(self.tokenizer)), self.generation

        def as_text(tokens: list[int]) -> str:
            own = tokens[generation.prefix_length :]
            return str(tokenizer.decode([token for token in own if token not in generation.end_tokens]))

        pairs: list[Pair] = []
        for context, inputs, row, label in zip(outputs, self.inputs, self.reference, self.labels, strict=False):
            source = SourceText.from_row(row)
            ours = write_text(model, inputs | context, source, generation)
            pairs.append(Pair(ours, source, as_text(ours.tokens), as_text(source.tokens.tolist()), label))
            if len(pairs) == _ROWS_FOR_A_BROKEN_FILE and self._is_broken(pairs):
                break
        return self._judge(pairs, precision)

    def _is_broken(self, pairs: list[Pair]) -> bool:
        limit = score_error_limit(self.limits)
        error = fmean(error for pair in pairs for error in pair.ours.score_errors)
        return limit is not None and not error <= _TIMES_THE_LIMIT * limit

    def _judge(self, pairs: list[Pair], precision: Precision | None) -> Accuracy:
        limits, metric = self.limits, self.limits.metric
        if metric:
            limits = limits.model_copy(update=dict.fromkeys(_REPLACED_BY_METRIC))
        is_speech = self.entry_point.text is None
        verdict = judge_texts(pairs, self.generation.end_tokens, limits, precision, is_speech=is_speech)
        if not metric or verdict.status != "passed":
            return verdict
        outputs: list[Any] = [{"text": pair.text} for pair in pairs]
        reference: list[Any] = [{"text": pair.source_text} for pair in pairs]
        labels = np.array([pair.label for pair in pairs], object) if self.entry_point.samples.labelled else None
        return with_metric(verdict, *metric_scores(metric, outputs, reference, labels), limits)
