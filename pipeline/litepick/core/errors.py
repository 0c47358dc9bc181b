"""Errors that the user can act on. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable


class LitepickError(Exception):
    """The base of litepick's errors. The message says what is wrong, with which value, and what to do next."""


class ConfigError(LitepickError):
    """A setting is missing, unknown or out of range."""


class ModelError(LitepickError):
    """A model cannot be read, converted or run."""


class SampleError(LitepickError):
    """Samples cannot be read, or do not fit the model."""


class TargetError(LitepickError):
    """A target cannot be reached or used."""


class ManifestError(LitepickError):
    """A manifest or result file is unreadable, or does not match the files beside it."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Returns the end of a message about an unknown `word`: the closest valid choice, and then all the choices."""
    valid = sorted(choices)
    nearest = difflib.get_close_matches(word.lower(), valid, n=1, cutoff=0.5)
    hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{hint}Choose from: {', '.join(valid)}."
