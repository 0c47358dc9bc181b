"""A .tflite as the schema's object tree, for the passes that do not edit a `Graph` yet."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ai_edge_litert.tools import flatbuffer_utils

from litepick.tflite.graph import Graph
from litepick.tflite.reader import read_graph
from litepick.tflite.writer import graph_bytes, pack, save_graph


@dataclass
class ModelFile:
    tree: Any
    attachments: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def read(cls, model: Path | bytes) -> Self:
        content = model.read_bytes() if isinstance(model, Path) else model
        return cls(flatbuffer_utils.read_model_from_bytearray(content), read_graph(content).attachments)

    def write(self, path: Path) -> None:
        save_graph(self.graph(), path)

    def to_bytes(self) -> bytes:
        return graph_bytes(self.graph())

    def graph(self) -> Graph:
        graph = read_graph(bytes(pack(self.tree)))
        graph.attachments = self.attachments
        return graph
