"""Keeps the measurements on disk as they are made, so that a run that was killed resumes where it stopped."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

from litepick.core.errors import ManifestError
from litepick.records.candidate import Candidate
from litepick.records.measurement import Measurement


class Journal:
    """Holds the latest measurement of each candidate.

    Earlier work is reused only if it has the same `key`, and is otherwise deleted from `state`. A measurement that
    ended in an accident counts as not done.
    """

    def __init__(self, state: Path, key: str) -> None:
        self._root = state / "unfinished"
        self._folder = self._root / _digest(key)
        if not self._folder.is_dir():
            self.discard()
        self._measurements: dict[Candidate, Measurement] = {}
        for file in self._folder.glob("*.json"):
            # A power cut can leave an empty file. That candidate is measured again.
            with suppress(ManifestError):
                measurement = Measurement.read(file)
                if not measurement.accident:
                    self._measurements[measurement.candidate] = measurement

    def __contains__(self, candidate: Candidate) -> bool:
        return candidate in self._measurements

    def __getitem__(self, candidate: Candidate) -> Measurement:
        return self._measurements[candidate]

    def get(self, candidate: Candidate) -> Measurement | None:
        return self._measurements.get(candidate)

    def record(self, measurement: Measurement) -> None:
        measurement.write(self._folder / f"{_digest(measurement.candidate.label)}.json")
        self._measurements[measurement.candidate] = measurement

    def discard(self) -> None:
        shutil.rmtree(self._root, ignore_errors=True)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]
