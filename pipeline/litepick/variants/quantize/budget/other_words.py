"""Makes up rows with other words for a text model, so that its weights are not rounded to suit one subject alone."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from litepick.core.errors import ModelError
from litepick.records.rows import Row
from litepick.records.source import EntryPoint
from litepick.records.token_inputs import token_inputs

_REPLACED_SHARE = 0.75


def with_other_words(rows: Sequence[Row], entry_point: EntryPoint) -> list[Row]:
    """Returns a copy of each row with most of its tokens drawn at random, or nothing if the model takes no tokens.

    A token that most rows have stays, since that is how padding and the marks around a text look.
    """
    try:
        name = entry_point.text.ids_input if entry_point.text else token_inputs(entry_point.inputs).ids.name
    except ModelError:
        return []
    if not rows or not all((row[name] % 1 == 0).all() and row[name].min(initial=0) >= 0 for row in rows):
        return []
    counts = Counter(token for row in rows for token in np.unique(row[name]).tolist())
    common = [token for token, count in counts.items() if count > len(rows) / 2]
    random, copies = np.random.default_rng(0), []
    for row in rows:
        ids = row[name]
        is_replaced = (random.random(ids.shape) < _REPLACED_SHARE) & ~np.isin(ids, common)
        drawn = random.integers(int(max(counts, default=0)) + 1, size=ids.shape)
        copies.append(row | {name: np.where(is_replaced, drawn, ids).astype(ids.dtype)})
    return copies
