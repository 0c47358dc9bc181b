"""Runs programs on this machine, through the same interface as on a remote one."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from litepick.targets.connections.base import Connection


class LocalConnection(Connection):
    def connect(self) -> str:
        return "local"

    def push(self, source: Path, destination: str) -> None:
        shutil.copyfile(source, destination)

    def _client(self, words: Sequence[str]) -> list[str]:
        return list(words)
