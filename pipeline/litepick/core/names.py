"""Makes names unique."""

from collections.abc import Iterable


def distinct(names: Iterable[str]) -> list[str]:
    """Returns the names with `_1`, `_2` and so on added to the repeats, as Keras does."""
    given = list(names)
    unique: list[str] = []
    for name in given:
        candidate, number = name, 0
        while candidate in unique or (number and candidate in given):
            number += 1
            candidate = f"{name}_{number}"
        unique.append(candidate)
    return unique
