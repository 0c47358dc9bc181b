"""Finds what an app would notice in a model that writes text.

Such an app calls the loader's `generate`, and never sees the tensors that pass between the two entry points.
"""

from collections.abc import Iterator

from litepick.diff.report import Finding
from litepick.records.manifest import Model
from litepick.report.generator import input_limit


def kind_of(model: Model) -> str:
    if not model.generation:
        return "no generator"
    return "text to text" if model.text else "speech to text"


def generator_findings(old: Model, new: Model) -> Iterator[Finding]:
    """Compares two generators of the same kind. A limit that falls is a regression, and one that rises is not."""
    was, now = old.generation, new.generation
    assert was and now
    before, after = input_limit(old), input_limit(new)
    if before != after:
        what = "longest prompt" if new.text else "window of sound"
        yield _limit(what, str(before), str(after), "less of an input would fit" * (after.amount < before.amount))
    if was.max_tokens != now.max_tokens:
        harm = "long texts would be cut off sooner" * (now.max_tokens < was.max_tokens)
        yield _limit("longest text", f"{was.max_tokens:,} tokens", f"{now.max_tokens:,} tokens", harm)
    # The loaders read these two from the manifest.
    for what, earlier, later in (
        ("tokens before the text", str(was.prefix_length), str(now.prefix_length)),
        ("end tokens", str(sorted(was.end_tokens)), str(sorted(now.end_tokens))),
    ):
        if earlier != later:
            yield Finding("change", "model", what, earlier, later)
    # `text.py` compares a tokenizer that also reads prompts.
    if not new.text and was.sha256 != now.sha256:
        note = "an app that kept the earlier one could write other words"
        yield Finding("regression", "model", "tokenizer", was.sha256[:12], now.sha256[:12], note)


def _limit(what: str, old: str, new: str, harm: str) -> Finding:
    return Finding("regression" if harm else "change", "model", what, old, new, harm)
