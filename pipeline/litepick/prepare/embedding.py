"""Finds the output that the loaders' `embed` returns, or says how a text encoder can get one."""

import math
from collections.abc import Iterator

from litepick.config.model import ModelSettings
from litepick.records.card import ModelCard
from litepick.records.roles import Embedding, Features
from litepick.records.source import EntryPoint


def with_embedding(entry_point: EntryPoint, card: ModelCard, settings: ModelSettings) -> EntryPoint:
    if card.embedding:
        return entry_point.model_copy(update={"embedding": card.embedding, "pooling": card.pooling})
    if len(names := list(_embedding_outputs(entry_point))) == 1:
        return entry_point.model_copy(update={"embedding": names[0]})
    per_token = next(_per_token_outputs(entry_point), None)
    if per_token is None or entry_point.classifier or settings.pooling:
        return entry_point
    warning = (
        f"The output {per_token!r} has a vector for each token, so the loaders have no embedding to return. To get "
        "one, set model.pooling to the mode that the model was trained with: mean, cls, max or last_token. "
        "With model.pooling=none, the vectors stay as they are and this warning is left out."
    )
    samples = entry_point.samples.model_copy(update={"warnings": [*entry_point.samples.warnings, warning]})
    return entry_point.model_copy(update={"samples": samples})


def _embedding_outputs(entry_point: EntryPoint) -> Iterator[str]:
    """Yields the outputs that are one embedding for the whole input.

    Beside other outputs, such an output must have no other role, since BERT's `pooler_output` only looks like one.
    """
    for spec in entry_point.outputs:
        roles = entry_point.roles.by_output.get(spec.name, [])
        size = math.prod(spec.shape[1:] or spec.shape)
        is_one_vector = any(isinstance(role, Embedding) and role.width == size for role in roles)
        if is_one_vector and (len(roles) == 1 or len(entry_point.outputs) == 1):
            yield spec.name


def _per_token_outputs(entry_point: EntryPoint) -> Iterator[str]:
    for spec in entry_point.outputs:
        for role in entry_point.roles.by_output.get(spec.name, []):
            is_masked = isinstance(role, Embedding) and role.mask is not None
            is_of_a_text = entry_point.text is not None and isinstance(role, Embedding | Features)
            if len(spec.shape) == 3 and (is_masked or is_of_a_text):
                yield spec.name
