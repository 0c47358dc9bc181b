"""The record and the files of a run that is waiting to be logged, and where it then went."""

from pathlib import Path
from typing import Any, NamedTuple

from litepick.records.base import Record


class Entry(Record):
    key: str  # a hash of the results and the commit, which is the same in every clone
    content: str  # a hash of the results alone
    created_ms: int
    git: dict[str, str]
    settings: dict[str, Any]


class EntryFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.record = root / "entry.json"
        self.artifacts = root / "artifacts"
        self.bundle = self.artifacts / "bundle"
        self.summary = self.artifacts / "summary.json"


class Logged(NamedTuple):
    run_id: str
    page: str  # the path to append to the UI's address; on Databricks, the experiment's path in the workspace
