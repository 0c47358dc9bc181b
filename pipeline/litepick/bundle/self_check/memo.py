"""Caches the last run's self-checks. Making one takes seconds, and a change of policy seldom changes the files."""

import contextlib
import hashlib
import importlib.metadata
from collections.abc import Callable
from pathlib import Path

from litepick.bundle.self_check.choose import Choice
from litepick.bundle.self_check.observe import Subject
from litepick.core.errors import LitepickError
from litepick.core.files import sha256
from litepick.records.base import Record


class _Stored(Record):
    choices: dict[str, Choice] = {}


class Memo:
    def __init__(self, file: Path, software: str) -> None:
        """Opens the cache in `file`.

        `software` identifies litepick's code, so that a change to it empties the cache.
        """
        self._file, self._software = file, (software, importlib.metadata.version("ai-edge-litert"))
        self._known: dict[str, Choice] = {}
        self._used: dict[str, Choice] = {}
        with contextlib.suppress(LitepickError):
            self._known = _Stored.read(file).choices

    def recall(self, subjects: list[Subject], source_files: list[Path], work_out: Callable[[], Choice]) -> Choice:
        """Returns the stored choice, or works it out if a subject or one of `source_files` has changed."""
        files = [*source_files, *(subject.model for subject in subjects)]
        key = hashlib.sha256(ascii([self._software, subjects, *map(sha256, files)]).encode()).hexdigest()
        self._used[key] = self._known.get(key) or work_out()
        _Stored(choices=self._used).write(self._file)
        return self._used[key]
