"""Decides from a file's texts whether it may ship. docs/generation.md gives the rules as users see them."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from litepick.accuracy.generation.texts import WrittenText, repeats_itself
from litepick.accuracy.generation.words import word_errors, words_of
from litepick.accuracy.measures.measure import over_limit
from litepick.config.accuracy import AccuracySettings
from litepick.core.wording import percent
from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Precision, has_float_weights
from litepick.records.source_texts import SourceText

# Mistakes are counted per sentence, so that a long text is held to no more than several short ones would be.
_TOKENS_PER_SENTENCE = 20
_Z_ONE_SIDED_95 = 1.645
_MAX_ALLOWANCE_FOR_THE_SOURCE = 0.25  # so that wrong transcripts cannot lift the limit on changed words
_MAX_LIKELY_WORD_ERROR = 0.5


class Pair(NamedTuple):
    """One sample's texts."""

    ours: WrittenText
    source: SourceText
    text: str
    source_text: str
    label: str | None


class _WordErrors(NamedTuple):
    """Errors for each text, and the number of words in the texts that they are counted against."""

    errors: list[int]
    words: list[int]

    @property
    def rate(self) -> float:
        return sum(self.errors) / max(sum(self.words), 1)

    def surely_over(self, limit: float) -> bool:
        """Whether the rate is over the limit by more than the choice of samples explains."""
        residuals = np.subtract(self.errors, self.rate * np.array(self.words))
        standard_error = math.sqrt((residuals**2).sum()) / max(sum(self.words), 1)
        return self.rate - _Z_ONE_SIDED_95 * standard_error > limit


def judge_texts(
    pairs: Sequence[Pair],
    end_tokens: Sequence[int],
    limits: AccuracySettings,
    precision: Precision | None,
    *,
    is_speech: bool,
) -> Accuracy:
    errors = [error for pair in pairs for error in pair.ours.score_errors]
    if non_finite := sum(map(math.isnan, errors)):
        detail = f"its logits are not finite for {non_finite:,} of {len(errors):,} tokens"
        return Accuracy(status="failed", detail=detail, rows=len(pairs), non_finite=non_finite)
    sentences = [part for pair in pairs for part in _sentences(pair.ours.is_mistake)]
    against_source = _word_errors([(pair.text, pair.source_text) for pair in pairs])
    verdict = Accuracy(
        status="passed",
        detail="",
        rows=len(pairs),
        score_error=fmean(errors),
        agreement=fmean(not any(sentence) for sentence in sentences),
        same_texts=fmean(pair.text == pair.source_text for pair in pairs),
        word_error_against_source=against_source.rate,
    )
    problems = [*_step_problems(verdict, limits, precision), *_derailments(pairs, end_tokens)]
    source_rate = 0.0
    if labelled := [pair for pair in pairs if pair.label is not None]:
        ours = _word_errors([(pair.text, str(pair.label)) for pair in labelled])
        theirs = _word_errors([(pair.source_text, str(pair.label)) for pair in labelled])
        verdict = verdict.model_copy(update={"word_error": ours.rate, "source_word_error": theirs.rate})
        if is_speech:
            source_rate = min(theirs.rate, _MAX_ALLOWANCE_FOR_THE_SOURCE)
            verdict, problem = _with_word_error_limit(verdict, ours, theirs, limits.max_word_error_increase)
            problems += filter(None, [problem])
            if theirs.rate > _MAX_LIKELY_WORD_ERROR:
                warning = (
                    f"The source itself has a word error rate of {percent(theirs.rate)}. Check that the transcripts "
                    "belong to the recordings, and set model.language if it mistakes the language."
                )
                verdict = verdict.model_copy(update={"warnings": [*verdict.warnings, warning]})
    # Where the source is itself often wrong, it is unsure of as many words, and rounding changes those.
    if is_speech and (limit := limits.max_changed_words) and against_source.surely_over(max(limit, source_rate)):
        changed = percent(against_source.rate)
        problems.append(f"{changed} of the source's words change (accuracy.max_changed_words is {limit})")
    outcome = {"status": "failed", "detail": "; ".join(problems)} if problems else {"detail": _summary(verdict)}
    return verdict.model_copy(update=outcome)


def _sentences(is_mistake: list[bool]) -> Iterator[list[bool]]:
    count = max(round(len(is_mistake) / _TOKENS_PER_SENTENCE), 1)
    return (part.tolist() for part in np.array_split(is_mistake, count))


def _word_errors(texts: list[tuple[str, str]]) -> _WordErrors:
    """Each pair is a text and the right one."""
    words = [(words_of(text), words_of(right)) for text, right in texts]
    return _WordErrors([word_errors(*pair) for pair in words], [len(right) for _, right in words])


def _step_problems(verdict: Accuracy, limits: AccuracySettings, precision: Precision | None) -> Iterator[str]:
    assert verdict.score_error is not None and verdict.agreement is not None
    before, after = "along the source's text,", "of each token's probability moves"
    if has_float_weights(precision):
        after_rounding = f"{after}, which is more than {precision} rounding explains"
        yield from over_limit(verdict.score_error, limits, f"max_{precision}_error", before, after_rounding)
    if precision != "fp32":
        yield from over_limit(verdict.score_error, limits, "max_score_error", before, after)
    if limits.min_agreement is not None and verdict.agreement < limits.min_agreement:
        yield (
            f"in {percent(1 - verdict.agreement)} of the sentences it writes a token that the source finds clearly "
            f"worse than its own (accuracy.min_agreement is {limits.min_agreement})"
        )


def _derailments(pairs: Sequence[Pair], end_tokens: Sequence[int]) -> Iterator[str]:
    """Yields a problem if the file repeats itself, or never ends, where the source does not.

    A source that does so on some samples is on the edge on others, and a near-tie can tip those either way. So the
    file may do it on as many more as chance explains, which is none if the source never does.
    """
    tokens = [(pair.ours.tokens, pair.source.tokens.tolist()) for pair in pairs]
    for fault, has_fault in (
        ("repeats itself", repeats_itself),
        ("never ends", lambda text: text[-1] not in end_tokens),
    ):
        ours, theirs = (sum(map(has_fault, side)) for side in zip(*tokens, strict=True))
        if ours > theirs + math.sqrt(theirs):
            yield f"it {fault} in {ours} of {len(pairs)} texts, and the source in {theirs or 'none'}"


def _with_word_error_limit(
    verdict: Accuracy, ours: _WordErrors, theirs: _WordErrors, limit: float | None
) -> tuple[Accuracy, str | None]:
    """Returns the verdict with any warning, and the problem if the file surely makes too many more errors."""
    increase = _WordErrors(np.subtract(ours.errors, theirs.errors).tolist(), ours.words)
    if limit is None or increase.rate <= limit:
        return verdict, None
    rates = f"word error rate {percent(ours.rate)} against the source's {percent(theirs.rate)}"
    if increase.surely_over(0):
        return verdict, f"{rates} (accuracy.max_word_error_increase is {limit})"
    warning = f"The shipped file has a {rates.replace('rate', 'rate of', 1)}. That may be chance: add more recordings."
    return verdict.model_copy(update={"warnings": [warning]}), None


def _summary(verdict: Accuracy) -> str:
    parts = [f"{percent(verdict.same_texts or 0)} of the texts are the source's"]
    if verdict.word_error is not None and verdict.source_word_error is not None:
        rates = f"{percent(verdict.word_error)} against the source's {percent(verdict.source_word_error)}"
        parts.insert(0, f"word error rate {rates}")
    parts.append(f"{percent(verdict.agreement or 0)} of the sentences differ by no more than near-ties")
    return ", ".join([*parts, f"score error {verdict.score_error:.3f}"])
