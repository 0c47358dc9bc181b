"""Collects accidents: failures that say nothing about the model, such as an outage or a process killed for memory.

A stage continues after an accident, and its outputs are stored. The user gets a warning, and the next run repeats the
stage.
"""

_noted: list[str] = []


def note_accident(what_happened: str) -> None:
    _noted.append(what_happened)


def take_accidents() -> list[str]:
    """Returns the accidents that this process has noted since the last call, without repeats, and forgets them."""
    accidents = list(dict.fromkeys(_noted))
    _noted.clear()
    return accidents
