"""Chooses the signature that is judged."""

from collections.abc import Sequence

from litepick.core.errors import ModelError, suggest

DEFAULT_SIGNATURE = "serving_default"


def choose_signature(keys: Sequence[str], wanted: str | None, label: str) -> tuple[str, list[str]]:
    """Returns the signature's key, and a warning if it was a guess among several."""
    if wanted is not None:
        if wanted not in keys:
            raise ModelError(f"model.signature: {label} has no signature {wanted!r}. {suggest(wanted, keys)}")
        return wanted, []
    if DEFAULT_SIGNATURE in keys:
        return DEFAULT_SIGNATURE, []
    first, *others = keys
    guess = (
        f"Only the signature {first!r} is judged, not {', '.join(map(repr, others))}. Set model.signature to choose."
    )
    return first, [guess] if others else []
