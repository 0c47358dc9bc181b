"""Walks the JSON in which model files describe their graphs."""

from collections.abc import Iterator
from typing import Any


def mappings_in(tree: Any) -> Iterator[dict[str, Any]]:
    """Yields every mapping in a JSON tree, parents first. The caller may edit each mapping as it is yielded."""
    pending = [tree]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield value
            pending.extend(reversed(value.values()))
        elif isinstance(value, list):
            pending.extend(reversed(value))
