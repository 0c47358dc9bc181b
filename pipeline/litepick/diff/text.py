"""Finds changes to how a text becomes a model's inputs, and to how its embedding is made."""

from collections.abc import Iterator

from litepick.diff.report import Finding
from litepick.records.card import Pooling
from litepick.records.manifest import Model
from litepick.records.text import Text

_STORED_EMBEDDINGS = "embeddings that the app has stored would not be comparable with new ones"


def text_findings(old: Model, new: Model) -> Iterator[Finding]:
    if old.text and new.text:
        was, now = _described(old, old.text), _described(new, new.text)
        for what in (what for what in was if was[what] != now[what]):
            note = _tokenizer_note(old.text, new.text) if what == "tokenizer" else "the same text gives other inputs"
            yield Finding("regression", "model", what, was[what], now[what], note)
    elif old.text:
        yield Finding(
            "regression", "model", "tokenizer", old.text.sha256[:12], "absent", "the loaders could take no text"
        )
    elif new.text:
        yield Finding("change", "model", "tokenizer", "absent", new.text.sha256[:12])
    if (before := _shorter_lengths(old)) != (after := _shorter_lengths(new)):
        if new.lengths:
            yield Finding("change", "model", "shorter lengths", before, after)
        else:
            note = "a short text would take as long as one of the full length"
            yield Finding("regression", "model", "shorter lengths", before, after, note)
    if old.embedding and not new.embedding:
        yield Finding("regression", "model", "embedding", old.embedding, "absent", "the loaders could no longer embed")
    elif old.embedding and new.embedding:
        if old.embedding != new.embedding:
            yield Finding("regression", "model", "embedding", old.embedding, new.embedding, _STORED_EMBEDDINGS)
        if old.pooling != new.pooling:
            yield Finding(
                "regression", "model", "pooling", _pooling(old.pooling), _pooling(new.pooling), _STORED_EMBEDDINGS
            )


def _shorter_lengths(model: Model) -> str:
    return ", ".join(str(length.tokens) for length in model.lengths.shorter) if model.lengths else "none"


def _described(model: Model, text: Text) -> dict[str, str]:
    length = next((spec.shape[-1] for spec in model.inputs if spec.name == text.ids_input), 0)
    pieces = (
        (f"text{piece.text + 1}" if piece.text is not None else str(piece.token))
        + (f":{piece.type_id}" if piece.type_id and text.type_ids_input else "")
        for piece in text.template
    )
    # `generator.py` compares the length of a prompt, which may grow.
    cut = f"cut on the {text.truncation_side}"
    return {
        "tokenizer": text.sha256[:12],
        "special tokens": " ".join(pieces),
        **({"long prompts": cut} if model.generation else {"text length": f"{length} tokens, {cut}"}),
        "padding": f"{text.pad_id} on the {text.padding_side}",
    }


def _tokenizer_note(old: Text, new: Text) -> str:
    earlier = {check.text: check.ids for check in old.checks}
    changed = [check.text for check in new.checks if earlier.get(check.text, check.ids) != check.ids]
    if changed:
        return f"{len(changed)} of the {len(new.checks)} test sentences get other ids"
    return "the test sentences keep their ids, but other texts may not"


def _pooling(pooling: Pooling | None) -> str:
    if pooling is None:
        return "the source's own"
    return f"{pooling.mode}, normalized" if pooling.normalize else pooling.mode
