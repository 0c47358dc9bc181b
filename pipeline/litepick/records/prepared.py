"""The record that `convert` wrote, together with the folder that holds its model and its rows."""

from dataclasses import dataclass
from typing import Self

from litepick.core.layout import EntryPointFolder, SourceFolder
from litepick.records.source import EntryPoint, Source


@dataclass(frozen=True)
class PreparedSource:
    source: Source
    folder: SourceFolder

    @classmethod
    def read(cls, folder: SourceFolder) -> Self:
        return cls(Source.read(folder.record), folder)

    def folder_of(self, entry_point: EntryPoint) -> EntryPointFolder:
        return self.folder.entry_point(entry_point.signature)
